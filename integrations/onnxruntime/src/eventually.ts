/** What is a promise only if something had to be awaited, so that the usual case costs no microtasks. */
export type Eventually<Result> = Result | Promise<Result>;

/** Calls `use` at once if it can. */
export const after = <Given, Result>(given: Eventually<Given>, use: (given: Given) => Result): Eventually<Result> =>
  given instanceof Promise ? given.then(use) : use(given);
