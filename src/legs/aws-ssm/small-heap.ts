import { setV8Flags } from '../../system/v8-flags.ts';

const FLAGS = ['--semi-space-growth-factor=1', '--no-turbofan', '--no-maglev'];

/**
 * AWS holds a session under 1 MB/s. At that rate a growing heap and V8's optimising compilers cost a sidecar
 * over 10 MiB, and gain it no speed.
 */
export function keepHeapSmall(): void {
  setV8Flags(FLAGS);
}
