module encode

go 1.19

require github.com/daulet/tokenizers v1.24.0
