/** Microseconds on a clock that is the same for all of a machine's processes. */
export function sharedClock(): number {
  return Number(process.hrtime.bigint() / 1000n);
}

export function ownStartTime(): number {
  return sharedClock() - Math.round(process.uptime() * 1e6);
}
