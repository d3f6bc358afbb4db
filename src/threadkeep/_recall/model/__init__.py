"""The sentence model: it reads sentences, and gives each a vector and labels."""
