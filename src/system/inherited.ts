import { closeSync, readdirSync } from 'node:fs';
import { descriptorFlags, orElse } from './proc.ts';

const O_CLOEXEC = 0o2000000;
/** Node keeps the descriptors up to this one from its children. */
const LAST_KEPT_BACK = 15;

/**
 * Closes what a shell has left open for Terraform, such as the pipe of `2> >(tee log)` or a file of flock. The script
 * would otherwise wait for this process. Node opens all of its own with O_CLOEXEC, which only Linux shows.
 */
export function closeInheritedDescriptors(): void {
  for (const descriptor of orElse([], () => readdirSync('/proc/self/fd')).map(Number)) {
    if (descriptor > LAST_KEPT_BACK && (descriptorFlags(process.pid, descriptor) & O_CLOEXEC) === 0)
      orElse(undefined, () => closeSync(descriptor));
  }
}
