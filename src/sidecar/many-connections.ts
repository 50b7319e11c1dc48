import { errnoOf } from '../model/problem.ts';
import { setV8Flags } from '../system/v8-flags.ts';

// V8 would give the code of a connection to its quick compiler after about 400 connections, and to its best one only
// after ten thousand. These flags take it straight to the best.
const FLAGS = ['--no-maglev', '--invocation-count-for-turbofan=200'];
/** Most runs stay under it, and so are spared the compiler's time and memory. */
const MANY = 256;

let connections = 0;

/** Tunes V8 once a sidecar has had many connections. */
export function noteConnection(): void {
  if (++connections !== MANY || !setV8Flags(FLAGS)) return;
  // Node writes out a stack for each connection that its peer resets, which shows only Node's own code.
  const writeStack = Error.prepareStackTrace.bind(Error);
  Error.prepareStackTrace = (error, calls): unknown =>
    errnoOf(error) === 'ECONNRESET' ? error.message : writeStack(error, calls);
}
