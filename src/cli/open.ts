import { type CliCommand, EXIT } from './command.ts';
import { ROUTE_OPTIONS } from './route-arguments.ts';
import { table } from './layout.ts';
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
        const rows = endpoints.map(({ name, address, url, target }, index) => {
          const tunnel = tunnels[index];
          const listensOnBastion = tunnel?.kind.request(tunnel.values).listensOnBastion;
          const row = [listensOnBastion ? `${address} on the bastion` : (url ?? address), '->', target];
          return invocation.has('state') ? [name, ...row] : row;
        });
        invocation.print(table(rows));
        invocation.warn(`Press Ctrl-C to close ${endpoints.length === 1 ? 'the tunnel' : 'the tunnels'}.`);
      }
      await holder.watch(interrupt);
      return EXIT.ok;
    });
  },
};
