"""One module for each kind of job, with `run(job: JobContext, **arguments)`."""
