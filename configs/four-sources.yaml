# From four raw sources to a tokenizer and mixed, shuffled shards. Put in your own paths, then:
#   tokenflow plan configs/four-sources.yaml
#   tokenflow run configs/four-sources.yaml
inputs:
  web: # Parquet
    inputs: data/web
    weight: 50
    where: score >= 3 and language in ('en', 'de')
    id_column: id
    exclude_ids: data/contaminated.txt
    keep_column: url
    min_tokens: 16
  papers: # JSON Lines, with labels in a mirrored folder
    inputs: data/papers/documents
    weight: 25
    join: data/papers/attributes
    where: attributes.quality > 0.5
  notes: # plain text
    inputs: data/notes
    weight: 15
    separator: "\n\n"
  chats:
    inputs: data/chats
    weight: 10
    chat: true
output: out/mix
dedup: true # across all sources; the first copy stays

vocab_size: 32_768
special_tokens: ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
eos_token: <|endoftext|>
chat_template: configs/chatml.jinja

val_fraction: 0.01
shuffle: 0
