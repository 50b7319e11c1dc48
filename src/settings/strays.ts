// Names that people carry over from ssh, from provisioners and from other providers. Terraform silently drops
// an unknown name from an object, so these are declared, only to be refused.
import { LEG_KINDS } from '../legs/kinds.ts';
import type { Attribute, Stray } from '../model/schema.ts';

function misnamed(rightName: string, ...names: string[]): Record<string, Stray> {
  const advice = `The setting is called \`${rightName}\`.`;
  return Object.fromEntries(names.map((name) => [name, { type: 'string', rightName, advice }]));
}

function misplaced(advice: string, types: Record<string, Attribute['type']>): Record<string, Stray> {
  return Object.fromEntries(Object.entries(types).map(([name, type]) => [name, { type, advice }]));
}

function harmless(strays: Record<string, Stray>): Record<string, Stray> {
  return Object.fromEntries(
    Object.entries(strays).map(([name, stray]) => [name, { ...stray, harmless: true }]),
  );
}

const OF_ANY_HOST = {
  ...misnamed('hostname', 'host'),
  ...misnamed('username', 'user'),
  ...misnamed('host_key', 'hostkey', 'fingerprint'),
  ...misnamed('host_key_policy', 'strict_host_key_checking'),
  ...misnamed('known_hosts_file', 'known_hosts'),
  ...misnamed('private_key_file', 'identity_file', 'key_file', 'private_key_path'),
  ...misnamed('use_agent', 'agent'),
};

export const STRAYS_IN_BASTION: Readonly<Record<string, Stray>> = {
  ...OF_ANY_HOST,
  ...misnamed('via', 'proxy_jump'),
  ...misnamed('proxy_url', 'proxy'),
  ...harmless(misnamed('connect_timeout', 'timeout')),
  ...misplaced('It describes this machine, so it goes into the provider block.', {
    access: 'string',
    direct: 'bool',
  }),
  ...misplaced(
    'It is a block, written without "=", and goes beside `bastion`.',
    Object.fromEntries(
      LEG_KINDS.flatMap(({ block }) => (block ? [[block.name, 'map of string'] as const] : [])),
    ),
  ),
};

const OF_THE_ROUTE = 'A hop has no such setting. It is one of the whole route, and goes beside `via`.';

export const STRAYS_IN_HOP: Readonly<Record<string, Stray>> = {
  ...OF_ANY_HOST,
  ...misplaced(OF_THE_ROUTE, {
    proxy_command: 'list of string',
    proxy_url: 'string',
    before_connect_command: 'list of string',
    command_env: 'map of string',
    ssh_config_file: 'string',
  }),
  ...misplaced('A hop has no such setting. List all hops in the outer `via`, first to last.', {
    via: {
      nesting: 'list',
      attributes: { hostname: { type: 'string', presence: 'optional', description: '' } },
    },
    proxy_jump: 'string',
  }),
  ...harmless(
    misplaced(OF_THE_ROUTE, {
      fallback_hostnames: 'list of string',
      connect_timeout: 'string',
      keepalive_interval: 'string',
      linger: 'string',
      retry_login: 'bool',
    }),
  ),
};
