import type { DataSource, Resource } from '../plugin/provider.ts';
import type { Attributes } from '../model/schema.ts';
import type { ProviderContext } from './context.ts';
import { tellOfBlock } from './leases.ts';

const ATTRIBUTES = {
  tunnel_id: { type: 'string', presence: 'required', description: 'The `id` of the tunnel.' },
  id: { type: 'string', presence: 'computed', description: 'The same as `tunnel_id`.' },
} as const satisfies Attributes;

const RESOURCE_ATTRIBUTES = {
  ...ATTRIBUTES,
  triggers: {
    type: 'map of string',
    presence: 'optional',
    description: 'A change to these closes the tunnel again.',
  },
} as const satisfies Attributes;

export function closeResource(context: ProviderContext): Resource<typeof RESOURCE_ATTRIBUTES> {
  return {
    description:
      'Closes a tunnel before the run ends. Put it after the dependents with `depends_on`. If the tunnel is a ' +
      'resource, its port closes, unless an equal tunnel still uses it. The login ends with the last tunnel. ' +
      'If the tunnel is a data source, its port stays open, as with the `jumphost_close` data source.',
    attributes: RESOURCE_ATTRIBUTES,
    read: (state) => Promise.resolve(state),
    plan: ({ config }) => Promise.resolve({ values: { ...config, id: config.tunnel_id } }),
    async apply({ config }, call) {
      if (config.tunnel_id !== null)
        await tellOfBlock(context, 'close', { blockId: config.tunnel_id, keepsLogin: false }, call);
      return { values: { ...config, id: config.tunnel_id } };
    },
  };
}

export function closeDataSource(context: ProviderContext): DataSource<typeof ATTRIBUTES> {
  return {
    description:
      'Says that a tunnel is no longer needed, so that the login can end once no other tunnel needs it. The port ' +
      'stays open until the run ends, and dials again if it is used. That is because a data source may be read ' +
      'while planning, when the apply still needs the tunnel.',
    attributes: ATTRIBUTES,
    async read(config, call) {
      if (config.tunnel_id !== null) await tellOfBlock(context, 'idle', { blockId: config.tunnel_id }, call);
      return { ...config, id: config.tunnel_id };
    },
  };
}
