/** Prints each result at once. Jest waits for the end of a file, which takes minutes under an emulator. */
export default class Progress {
  onTestCaseResult(_, { status, ancestorTitles, title, duration }) {
    console.error(`${status}: ${[...ancestorTitles, title].join(': ')} (${Math.round(duration / 1000)} s)`);
  }
}
