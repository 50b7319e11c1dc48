import { checkProxyUrl } from '../../model/checks.ts';
import type { Problem } from '../../model/problem.ts';
import { type Draft, UNKNOWN } from '../../model/schema.ts';
import { invalidSetting } from '../../model/setting.ts';
import { usualTrust } from '../../net/trust.ts';
import { proxyFor } from '../../system/env-proxy.ts';
import type { Machine } from '../../system/machine.ts';
import type { LegKind } from '../kind.ts';
import { proxySpec, type ProxySpec } from '../proxy/spec.ts';
import { KIND_BENEATH, KUBERNETES_ATTRIBUTES } from './attributes.ts';
import { KUBERNETES, type KubernetesSpec } from './spec.ts';

function validate(draft: Draft<typeof KUBERNETES_ATTRIBUTES>): Problem[] {
  const { config_path: path, config_paths: paths, exec } = draft;
  const problems: Problem[] = [];
  const add = (setting: string[], cause: string, remedy: string): void =>
    void problems.push(invalidSetting([KUBERNETES, ...setting], cause, remedy).problem);
  if (path && path !== UNKNOWN && paths && paths !== UNKNOWN && paths.length > 0) {
    add(['config_paths'], 'Both `config_path` and `config_paths` are set.', 'Keep one of them.');
  }
  for (const name of ['api_version', 'command'] as const) {
    if (exec && exec !== UNKNOWN && !exec[name])
      add(['exec', name], `\`exec\` has no \`${name}\`.`, 'Set it.');
  }
  return problems;
}

function proxyInEnvironment(server: string, machine: Machine): string | undefined {
  const url = proxyFor(new URL(server), machine.env);
  const fault = checkProxyUrl(url ?? '');
  if (fault) throw invalidSetting([KUBERNETES], 'HTTPS_PROXY or HTTP_PROXY is not valid.', fault);
  return url;
}

function proxyOf(spec: KubernetesSpec, machine: Machine, isFromHere: boolean): ProxySpec | undefined {
  if (spec.proxy?.tls) return proxySpec(spec.proxy.url, spec.proxy.tls);
  // The variables describe this machine's network, and not the bastion's.
  const url = spec.proxy?.url ?? (isFromHere ? proxyInEnvironment(spec.server, machine) : undefined);
  return url === undefined
    ? undefined
    : proxySpec(url, { trust: { ...usualTrust(machine), pem: spec.trust.pem } });
}

export const kubernetesKind: LegKind<KubernetesSpec, typeof KUBERNETES_ATTRIBUTES> = {
  name: KUBERNETES,
  supports: { anyHost: false, halfClose: false },
  block: {
    name: KUBERNETES,
    description: 'The cluster of `jumphost_kubernetes`, with the settings of hashicorp/kubernetes.',
    attributes: KUBERNETES_ATTRIBUTES,
    recorded: [
      'cluster_ca_certificate',
      'config_context',
      'config_context_auth_info',
      'config_context_cluster',
      'config_path',
      'config_paths',
      'exec.api_version',
      'exec.command',
      'host',
      'insecure',
      'through',
      'tls_server_name',
    ],
    credentials: ['client_certificate', 'client_key', 'token'],
    validate,
    // The spec's `identity` tells clusters apart, however they are named.
    portKey: () => [],
    through({ through }, isConfigured) {
      if (!through) return Object.values(KIND_BENEATH).find(isConfigured);
      return KIND_BENEATH[through];
    },
    proxy: proxyOf,
    identify: async (written, machine) =>
      (await (await import('./resolve.ts')).locateCluster(written, machine)).identity,
    resolve: async (written, context) => (await import('./resolve.ts')).resolveCluster(written, context),
  },
  secrets: ({ login: { token, spareToken, certificate, basic } }) => [
    ...[token, certificate?.key].flatMap((source) => (source && 'text' in source ? source.text : [])),
    ...(spareToken === undefined ? [] : [spareToken]),
    ...(basic === undefined ? [] : [basic.slice(basic.indexOf(':') + 1)]),
  ],
  load: async (spec, context) => new (await import('./leg.ts')).KubernetesLeg(spec, context),
};
