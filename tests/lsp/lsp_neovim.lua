-- Uses Neovim's own client on the open file, and writes what it saw to seen.json.
local seen = {}

local function wait_for(what, condition)
  assert(vim.wait(60000, condition, 10), "never came: " .. what)
end

local function wait_for_findings(count)
  wait_for(count .. " findings", function()
    return #vim.diagnostic.get(0) == count
  end)
end

local function choose(title)
  local tick = vim.b.changedtick
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return vim.startswith(action.title, title)
    end,
  })
  wait_for(title, function()
    return vim.b.changedtick ~= tick
  end)
end

wait_for_findings(1)
local first = vim.diagnostic.get(0)[1]
seen.underlined = vim.api.nvim_buf_get_text(0, first.lnum, first.col, first.end_lnum, first.end_col, {})[1]
vim.api.nvim_win_set_cursor(0, { first.lnum + 1, first.col })

vim.lsp.buf.hover()
wait_for("the hover", function()
  return vim.b.lsp_floating_preview
end)
seen.hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, 1, true)[1]

choose("Fix")
wait_for_findings(0)

vim.api.nvim_buf_set_lines(0, -1, -1, true, { "a = torch.FloatTensor([1])", "b = torch.LongTensor([2])" })
wait_for_findings(2)
vim.api.nvim_win_set_cursor(0, { vim.fn.line("$"), 0 })
choose("Ignore")
wait_for_findings(1)
choose("Make all")
wait_for_findings(0)

vim.cmd.write()
vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
