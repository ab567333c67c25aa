"""How attributes relate: SR, association, FR and task affinities."""
