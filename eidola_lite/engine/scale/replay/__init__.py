"""A replay: every GPU's clock is carried through the work's dependencies, with a numpy vector for each role.

Nothing needs to be alike but the work, so noise, a slow GPU and a bad link cost no more than a healthy run.

`score` puts each role's phases in one order, and knows what each takes when it is alone: `calls`, `circles` and `lags`
for collectives, and `messages` and `reactions` for writes and waits.
`clocks` plays them once. `crowding` finds from their `claims` what sharing links would have added, and `replaying`
plays again with that, and compares. `record`, `sample`, `tables` and `path` make the record of the last pass.
"""
