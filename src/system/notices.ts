// Text that a person should see at once, such as a helper's device code. Like standard error, a process has one place for it.
import { escapeControls } from './printable.ts';

let write = (text: string): void => void process.stderr.write(`${escapeControls(text)}\n`);

/** The plugin and the sidecar call this once, since nobody sees their own standard error. */
export function sendNoticesTo(writer: (text: string) => void): void {
  write = writer;
}

/** `text` must be printable, and has no line break at its end. */
export function showNotice(text: string): void {
  write(text);
}
