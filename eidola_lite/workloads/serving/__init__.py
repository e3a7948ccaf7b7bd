"""A language model that serves a stream of requests.

Read in this order: `requests` says who asks for what, `pools` lays out the workers, `iterations` times one pass over a
batch, `workers` has the programs that form the batches, `front_end` hands them the requests, `figures` sums up the
run, and `workload` puts these together. For searches, `layouts` lists the deployments and `forecast` estimates them.
"""
