// Asks the gate again and again, while the tab can be seen.

export const POLL_MS = 2000;
/** An answer also seems slow when the machine has slept. */
const LONGEST_RELIEF_MS = 15_000;

/**
 * Returns a function that asks at once, and drops the answer to any question that is under way.
 * `take` gets `{ value }` or `{ error }`, and returns the pause until the next question, or `null` for no more.
 */
export function poller(ask, take) {
  let latest = 0;
  let timer;
  return async function poll() {
    clearTimeout(timer);
    const number = ++latest;
    const start = performance.now();
    const answer = await ask().then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (number !== latest) return;
    // A gate that is slow to answer is asked less often.
    const relief = answer.error ? 0 : Math.min(2 * (performance.now() - start), LONGEST_RELIEF_MS);
    const pause = take(answer);
    if (pause !== null && !document.hidden) timer = setTimeout(poll, Math.max(pause, relief));
  };
}
