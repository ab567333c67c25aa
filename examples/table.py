"""A table of mixed types: keep income and hide sex in the bundled census data."""

import attrveil

people = attrveil.adult()
result = attrveil.fit(people, keep="income", hide="sex", split="split")
print(result)
print(result.transform(people.drop(columns=["income", "sex"]).head()))
