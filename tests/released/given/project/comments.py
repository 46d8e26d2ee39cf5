import torch

bare = torch.Tensor(1, 2)  # torchlift: ignore
by_rule = torch.Tensor(1, 2)  # torchlift: ignore[legacy-constructor]
by_family = torch.Tensor(1, 2)  # torchlift: ignore[legacy]
by_list = torch.Tensor(1, 2)  # torchlift: ignore[masks, legacy-constructor]
by_spaces = torch.Tensor(1, 2)  #torchlift:ignore [masks legacy]
after_another = torch.Tensor(1, 2)  # noqa: E501  # torchlift: ignore[legacy] with a reason
on_a_later_line = torch.Tensor(
    1, 2
)  # torchlift: ignore
reported = torch.Tensor(1, 2)  # torchlift: ignore[masks]
