"""Text: keep what a made-up note is about, and hide whether its writer is a parent."""

import itertools

import pandas as pd

import attrveil

activities = {
    "food": ["baked bread", "cooked a curry", "ate pizza", "made soup", "had a picnic"],
    "sport": ["played tennis", "went running", "swam", "watched football", "rode a bike"],
}
company = {
    "parent": ["my daughter", "my son", "our toddler", "the kids", "my baby"],
    "other": ["my flatmate", "a colleague", "an old friend", "my neighbour", "a classmate"],
}
days = ["Today", "Yesterday", "On Monday", "On Friday", "Last week", "In June", "At noon", "Once"]
notes = pd.DataFrame(
    {"note": f"{day} I {did} with {whom}{end}", "topic": topic, "writer": writer}
    for topic, writer in itertools.product(activities, company)
    for day, did, whom, end in itertools.product(days, activities[topic], company[writer], ".!")
)

result = attrveil.fit(notes, text="note", keep="topic", hide="writer", max_advantage=0.25)
print(result)
print(result.transform(["I made pancakes with my twins.", "I went skiing with my boss."]))
