"""One module for each library: its application, and how to drive it.

    job                       the job, which calls `benchmarks.probe.record(number)`
    enqueue(number)           stores one job
    worker_commands(count)    the commands that together run `count` worker processes
    enqueue_many(numbers)     optional: stores jobs in bulk
    prepare(count)            optional: creates the store and any files, before all else

An adapter runs in a fresh directory, and finds its store's URL in $BENCH_STORE and its system's settings in
other variables. Workers import it, so whatever it imports at the top counts towards their memory.
"""
