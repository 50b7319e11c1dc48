// How a plugin reaches the person who runs Terraform.
import { answerQuestionsIn } from '../control/attendance.ts';
import type { Owner } from '../model/lease.ts';
import { automationVariable } from '../system/automation.ts';
import type { Machine } from '../system/machine.ts';
import { sendNoticesTo } from '../system/notices.ts';
import { escapeControls } from '../system/printable.ts';
import { openStandardError } from '../system/standard-error.ts';
import { isInBackground, Terminal } from '../system/terminal.ts';

/** Terraform goes on printing while a question is open. */
const REDRAW_MS = 2000;

/** As the terminal would, had the question not taken the key. Windows has no such signal, and there the login fails. */
function interruptTerraform(): void {
  if (process.platform !== 'win32') process.kill(0, 'SIGINT');
}

/** Sends notices to the run's terminal or standard error, and offers the terminal for questions if the run may wait. */
export function connectToPerson({ pid, command }: Owner, machine: Machine): void {
  // Some CI services give a job a terminal that nobody watches.
  const isWatched = automationVariable(machine) === undefined && !isInBackground();
  const terminal = isWatched
    ? Terminal.find({ interrupt: interruptTerraform, redrawMs: REDRAW_MS })
    : undefined;
  sendNoticesTo((text) => {
    if (terminal) terminal.say(text);
    else void openStandardError(pid).then((output) => output?.writeAndClose(`${escapeControls(text)}\n`));
  });
  if (command && !command.refusesInput) answerQuestionsIn(terminal);
}
