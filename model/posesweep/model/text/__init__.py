"""Text-guided person synthesis (Zhou et al., 2019): Stage I infers a pose from a sentence, and Stage II paints it."""
