// What a plugin tells the sidecars of a block that has its port.
import type { RequestOf } from '../control/messages.ts';
import { tellSidecarsOfBlock } from '../control/tunnels.ts';
import type { Call } from '../plugin/provider.ts';
import { recoverAndReport } from './recover.ts';
import type { ProviderContext } from './context.ts';
import { diagnosticOf } from './diagnostics.ts';

export async function tellOfBlock<Name extends 'close' | 'idle' | 'mark'>(
  context: ProviderContext,
  operation: Name,
  request: Omit<RequestOf<Name>, 'owner'>,
  call: Call,
): Promise<void> {
  await recoverAndReport(context, call);
  await tellSidecarsOfBlock(
    operation,
    { ...request, owner: await context.owner() },
    {
      signal: call.signal,
      warn: (problem) => call.report(diagnosticOf('warning', problem)),
    },
  );
}
