"""What users are told about conversations that were kept, by the name under which it is counted."""

STRAY_MARKERS = (
    "The template writes {}, for which the tokenizer has no token, so that stays text. Unless the "
    "model expects it so, use the model's own tokenizer, or add each with --special-token."
)
WARNINGS = {
    "chat_rewritten": (
        "The template writes a reply differently once more turns follow, as by dropping its "
        "reasoning: {}. Each reply is trained as the whole chat shows it. To train only replies "
        "as the model would write them, use --train-on last."
    ),
    "chat_other_opening": (
        "A reply does not go on from all of the template's generation prompt, which may open "
        "reasoning that the reply lacks: {}. It is trained from where the two part."
    ),
    "chat_unclosed": (
        "The template puts no end marker after a reply, so the model is not taught to stop "
        "there: {}. To add one, give another --chat-template."
    ),
    "chat_unprompted": "With a greeting that no prompt leads to, which is not trained: {}.",
    "chat_tools_unused": "With tools, which the template does not show: {}.",
    "chat_typed_marker": (
        "With a special token spelled in a message, which stays text: {}. "
        "To give it its id, use --allow-special."
    ),
    "chat_cut": "Cut to the limit on tokens, and so perhaps without their end marker: {}.",
}
