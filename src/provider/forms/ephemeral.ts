import { LOOPBACK } from '../../model/tunnel.ts';
import type { EphemeralResource } from '../../plugin/provider.ts';
import { asKnown } from '../../model/schema.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import type { TunnelKind, TunnelRequest } from '../kinds/kind.ts';
import { newBlockId } from '../keys.ts';
import { tellOfBlock } from '../leases.ts';
import { openConfigured } from '../open.ts';
import { type TunnelAttributes, tunnelBlock, withOutputs } from '../tunnel-values.ts';

/** Stands in for a tunnel whose own inputs are unknown. Only its port matters. */
const UNKNOWN_REQUEST: TunnelRequest = {
  spec: { kind: 'socks', allow: [] },
  listenHost: LOOPBACK,
  listenPort: null,
  listensOnBastion: false,
  checkTarget: false,
};

export function ephemeralTunnel(
  kind: TunnelKind,
  context: ProviderContext,
): EphemeralResource<TunnelAttributes> {
  return {
    ...tunnelBlock(kind),

    async open(config, call) {
      const blockId = newBlockId('ephemeral');
      if (config.enabled === false) return { values: withOutputs(kind, config, null, blockId) };
      const known = asKnown(config);
      const bastion = (known && context.bastionOf(kind, known)) ?? null;
      if (!bastion) {
        // OpenTofu rejects unknown outputs here, and the apply opens the tunnel again anyway.
        call.report(
          diagnosticOf('warning', {
            code: 'unknown-settings',
            cause:
              'Some settings are known only after apply, so while planning the port is reserved but leads nowhere.',
            remedy:
              'The apply opens it for real. If a dependent must be read while planning, use the resource form.',
          }),
        );
      }
      const tunnel = {
        request: known ? kind.request(known) : UNKNOWN_REQUEST,
        bastion,
        name: known?.name ?? null,
        blockId,
      };
      const { port } = await openConfigured(context, { ...tunnel, form: 'ephemeral', until: 'usable' }, call);
      return { values: withOutputs(kind, config, port, blockId), private: blockId };
    },

    async close(blockId, call) {
      if (blockId !== undefined) await tellOfBlock(context, 'close', { blockId, keepsLogin: true }, call);
    },
  };
}
