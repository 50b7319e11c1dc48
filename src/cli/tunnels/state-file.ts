import { createReadStream } from 'node:fs';
import { LIMITS } from '../../model/limits.ts';
import { errnoOf, messageOf } from '../../model/problem.ts';
import { readState, type SavedState } from '../../provider/saved-plan/plan-state.ts';
import { decodeText } from '../../system/text-file.ts';
import { CommandError } from '../command.ts';

export const STANDARD_INPUT = '-';

const PULL = 'Give what "terraform state pull" prints, as in: terraform state pull | jumphost open --state -';

async function readStateBytes(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (file === STANDARD_INPUT
    ? process.stdin
    : createReadStream(file)) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > LIMITS.planMemberBytes)
      throw new Error(`it is over the limit of ${LIMITS.planMemberBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readStateFile(file: string): Promise<SavedState> {
  const name = file === STANDARD_INPUT ? 'The standard input' : file;
  const bytes = await readStateBytes(file).catch((error: unknown) => {
    const reason = errnoOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error);
    throw new CommandError(`${name} cannot be read: ${reason}.\n\n${PULL}`);
  });
  try {
    return readState(Buffer.from(decodeText(bytes)));
  } catch {
    // The parser's message would quote the state, which holds secrets.
    const flaw =
      bytes.length === 0
        ? 'is empty'
        : 'is not a plain state. It may be encrypted, a plan, the output of "terraform show", or .terraform\'s own file';
    throw new CommandError(`${name} ${flaw}.\n\n${PULL}`);
  }
}
