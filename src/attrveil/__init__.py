"""Keep one attribute, hide another, and measure what a fresh attacker can still infer."""
