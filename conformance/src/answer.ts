// The child's side of `inNewProcess`. It loads nothing, since Sinter's import may be part of what is measured.

/** Does the parent's job, sends back its result or its error, and exits. */
export function answerWith<Job>(work: (job: Job) => Promise<object>): void {
  process.once('message', async (job: Job) => {
    const answer = await work(job).catch((error: unknown) => (error instanceof Error ? error : new Error(`${error}`)));
    process.send?.(answer, () => process.exit());
  });
}
