"""One module for each library: its application, and how to drive it.

    job                       the job: `benchmarks.bodies.chosen()`, or one that only ever records its number
    enqueue(number)           stores one job
    worker_commands(count)    the commands that together run `count` worker processes
    enqueue_many(numbers)     optional: stores jobs in bulk
    prepare(count)            optional: creates the store and any files, before all else

jobd's `enqueue` and `enqueue_many` also take another job's name, its further arguments, and dispatch options.

An adapter runs in a fresh directory, and finds its store's URL in $BENCH_STORE and its system's settings in
other variables. Workers import it, so whatever it imports at the top counts towards their memory.
"""
