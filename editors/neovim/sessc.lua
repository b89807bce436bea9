vim.filetype.add({ extension = { scr = "sessc" } })
vim.lsp.config("sessc", { cmd = { "sessc", "lsp" }, filetypes = { "sessc" }, root_markers = { ".git" } })
vim.lsp.enable("sessc")
