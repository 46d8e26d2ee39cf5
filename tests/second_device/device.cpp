// A torch device of its own, whose memory and kernels are the CPU's. It is as strict as CUDA: it refuses tensors of two
// devices, has its own generator and autograd thread, runs out of memory, and is unusable after an index out of range.

#define AT_PER_OPERATOR_HEADERS  // which builds in half the time
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr size_t kLargestTensor = 256 << 20;
bool has_started = false;
bool has_asserted = false;

// A driver takes its time to start.
void start() {
  if (const char* seconds = has_started ? nullptr : std::getenv("SECOND_DEVICE_START_SECONDS")) {
    const auto end = std::clock() + std::atof(seconds) * CLOCKS_PER_SEC;
    while (std::clock() < end) {
    }
  }
  has_started = true;
}

struct Allocator final : at::Allocator {
  at::DataPtr allocate(size_t bytes) override {
    start();
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= kLargestTensor, "the second device is out of memory");
    void* data = std::calloc(bytes + 1, 1);
    return {data, data, &std::free, at::Device(kType, 0)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { std::memcpy(to, from, bytes); }
} allocator;
REGISTER_ALLOCATOR(kType, &allocator);

struct Guard final : c10::impl::NoOpDeviceGuardImpl<kType> {
  c10::Device getDevice() const override { return {kType, 0}; }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, getDevice()); }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return getStream(getDevice()); }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  void synchronizeDevice(c10::DeviceIndex) const override {}
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    at::native::resize_bytes_cpu(storage.unsafeGetStorageImpl(), bytes);
  }
};
const bool has_hooks = (at::RegisterPrivateUse1HooksInterface(new Hooks()), true);

at::Generator& generator() {
  static auto own = at::detail::createCPUGenerator();
  return own;
}

// The CPU's kernels draw from the CPU's generator, so that holds this device's state meanwhile.
struct OwnDraws {
  OwnDraws() { swap(); }
  ~OwnDraws() { swap(); }
  static void swap() {
    auto cpu = at::detail::getDefaultCPUGenerator();
    const auto state = cpu.get_state();
    cpu.set_state(generator().get_state());
    generator().set_state(state);
  }
};

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  const c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
  return at::detail::empty_generic(size, &allocator, keys, c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>) {
  const c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
  return at::detail::empty_strided_generic(size, stride, &allocator, keys, c10::dtype_or_default(dtype));
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size, std::optional<at::MemoryFormat>) {
  at::native::resize_impl_cpu_(self.unsafeGetTensorImpl(), size, std::nullopt);
  return self;
}

at::Tensor on_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(at::kCPU));
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool) {
  TORCH_CHECK(!has_asserted, "device-side assert triggered");
  if (to.numel()) on_cpu(to).copy_(on_cpu(from));
  return to;
}

at::Tensor copy_and_resize(const at::Tensor& from, const at::Tensor& to) {
  if (to.sizes() != from.sizes()) to.resize_(from.sizes());
  return copy_from(from, to, false);
}

void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  for (const auto& given : torch::jit::last(*stack, op.schema().arguments().size())) {
    // The indices of `x[i]` are a list of optional tensors, which may stay on the CPU, as may a single number.
    const auto tensors = given.isTensor()       ? std::vector{given.toTensor()}
                         : given.isTensorList() ? given.toTensorVector()
                                                : std::vector<at::Tensor>();
    for (const auto& each : tensors) {
      TORCH_CHECK(!each.defined() || !each.is_cpu() || !each.dim(), "Expected all tensors to be on the same device, ",
                  "but found at least two devices, second:0 and cpu, in ", op.schema().name());
    }
  }
  std::optional<OwnDraws> draws;
  if (op.hasTag(at::Tag::nondeterministic_seeded)) draws.emplace();
  try {
    at::native::cpu_fallback(op, stack);
  } catch (const c10::Error& error) {
    const std::string text = error.what_without_backtrace();
    has_asserted |= text.find("out of bounds") != text.npos || text.find("index out of range") != text.npos;
    TORCH_CHECK(!has_asserted, "device-side assert triggered");
    throw;
  }
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", empty);
  m.impl("empty_strided", empty_strided);
  m.impl("resize_", resize);
  m.impl("_copy_from", copy_from);
  m.impl("_copy_from_and_resize", copy_and_resize);
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("unfold", at::native::unfold);
  m.impl("set_.source_Tensor", at::native::set_tensor_);
  m.impl("set_.source_Storage_storage_offset", at::native::set_storage_cpu_);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<&fallback>()); }

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY(second_device, m) {
  m.def("seed", [](int64_t number) { generator().set_current_seed(number); });
  m.def("state", []() { return generator().get_state(); });
  m.def("set_state", [](const at::Tensor& state) { generator().set_state(state); });
  m.def("has_started", []() { return has_started; });
}

}  // namespace
