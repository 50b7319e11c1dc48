import { setV8Flags } from '../system/v8-flags.ts';

// Each packet leaves buffers behind, outside a heap that is small. Left alone, V8 lets tens of megabytes of
// them pile up and then collects the whole heap, several times a second.
const FLAGS = [
  '--expose-gc',
  '--heap-growing-percent=400',
  // Keep the young generation small, and collect it without waking other threads.
  '--semi-space-growth-factor=1',
  '--no-parallel-scavenge',
  '--no-concurrent-array-buffer-sweeping',
];
const BYTES_PER_COLLECTION = 4 * 1024 * 1024;
/** What a chunk counts for at least, so that a flood of small ones is noticed too. */
const SMALLEST_CHUNK = 2048;

type Collect = (options: { type: 'minor' }) => void;

let collect: Collect | undefined;
let uncollected = 0;

/** Frees relayed buffers while they are still in the processor's cache. A light run never gets that far. */
export function noteRelayed(bytes: number): void {
  uncollected += Math.max(bytes, SMALLEST_CHUNK);
  if (uncollected < BYTES_PER_COLLECTION) return;
  uncollected = 0;
  (collect ??= tuneCollector())({ type: 'minor' });
}

function tuneCollector(): Collect {
  if (!setV8Flags(FLAGS)) return () => undefined;
  return process.getBuiltinModule('node:vm').runInNewContext('gc') as Collect;
}
