import { type CliCommand, EXIT } from './command.ts';
import { ROUTE_OPTIONS } from './route-arguments.ts';
import { table } from './layout.ts';
import type { TunnelAddress } from './tunnels/tunnel-address.ts';
import { TUNNEL_HELP, TUNNEL_OPERANDS, TUNNEL_OPTIONS, wantedBy } from './tunnels/options.ts';

export const open: CliCommand = {
  name: 'open',
  summary: 'Open tunnels, and hold them until Ctrl-C',
  details: TUNNEL_HELP,
  operands: TUNNEL_OPERANDS,
  options: {
    ...TUNNEL_OPTIONS,
    json: { description: 'Print one line of JSON once all tunnels are ready' },
    ...ROUTE_OPTIONS,
  },
  async run(invocation) {
    const { tunnels } = await wantedBy(invocation);
    const { withTunnels } = await import('./tunnels/with-tunnels.ts');
    return withTunnels('open', tunnels, invocation, async ({ endpoints, interrupt, holder }) => {
      if (invocation.has('json')) invocation.print(JSON.stringify({ tunnels: endpoints }));
      else {
        const onBastion = tunnels.map(({ kind, values }) => kind.request(values).listensOnBastion);
        invocation.print(
          table(endpoints.map((one, index) => rowOf(one, invocation.has('state'), onBastion[index]))),
        );
        invocation.warn(`Press Ctrl-C to close ${endpoints.length === 1 ? 'the tunnel' : 'the tunnels'}.`);
      }
      await holder.watch(interrupt);
      return EXIT.ok;
    });
  },
};

function rowOf({ name, address, url, target }: TunnelAddress, isNamed: boolean, onBastion = false): string[] {
  return [
    ...(isNamed ? [name] : []),
    onBastion ? `${address} on the bastion` : (url ?? address),
    '->',
    target,
  ];
}
