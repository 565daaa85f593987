// Usage: encode tokenizer.json < texts.json
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/daulet/tokenizers"
)

func main() {
	tokenizer, err := tokenizers.FromFile(os.Args[1])
	check(err)
	defer tokenizer.Close()
	var texts []string
	check(json.NewDecoder(os.Stdin).Decode(&texts))
	ids := make([][]uint32, len(texts))
	for i, text := range texts {
		row, _ := tokenizer.Encode(text, false)
		ids[i], texts[i] = append([]uint32{}, row...), tokenizer.Decode(row, false)
	}
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{"ids": ids, "texts": texts}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
