import { checkCommandEnv, checkProxyUrl } from '../../model/checks.ts';
import type { Attributes } from '../../model/schema.ts';

export const EXEC_VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
/** The kind of leg for each value of `through`, in the order of the default. */
export const KIND_BENEATH: Readonly<Record<string, string>> = {
  ssh: 'ssh',
  ssm: 'aws-ssm',
  iap: 'gcp-iap',
  azure_bastion: 'azure-bastion',
};
const WAYS = [...Object.keys(KIND_BENEATH), 'direct'];

/** Undefined if it is no address of an API server. A host alone means HTTPS. */
export function serverUrl(text: string): URL | undefined {
  const written = text.includes('://') ? text : `https://${text}`;
  const url = URL.canParse(written) ? new URL(written) : undefined;
  const isPlain = url && url.username === '' && url.password === '' && url.port !== '0';
  return isPlain && ['https:', 'http:'].includes(url.protocol) ? url : undefined;
}

function checkPem(label: string): (text: string) => string | undefined {
  return (text) =>
    text === '' || text.includes(`${label}-----`)
      ? undefined
      : `This is not a ${label.toLowerCase()} in PEM. Put base64decode() around encoded text, or file() around a path.`;
}

const EXEC_ATTRIBUTES = {
  api_version: {
    type: 'string',
    presence: 'optional',
    check: (text) => (EXEC_VERSIONS.includes(text) ? undefined : `Write ${EXEC_VERSIONS.join(' or ')}.`),
    description:
      'Required. The version that the program answers in, such as `client.authentication.k8s.io/v1beta1`.',
  },
  command: { type: 'string', presence: 'optional', description: 'Required. The program. No shell runs it.' },
  args: { type: 'list of string', presence: 'optional', verbatim: true, description: 'Its arguments.' },
  env: {
    type: 'map of string',
    presence: 'optional',
    sensitive: true,
    check: checkCommandEnv,
    description: "Variables that it gets besides Terraform's own.",
  },
} as const satisfies Attributes;

export const KUBERNETES_ATTRIBUTES = {
  config_path: {
    type: 'string',
    presence: 'optional',
    description: 'A kubeconfig file, such as `~/.kube/config`. Default: `KUBE_CONFIG_PATH`.',
  },
  config_paths: {
    type: 'list of string',
    presence: 'optional',
    description: 'Kubeconfig files to merge, of which the first wins. Default: `KUBE_CONFIG_PATHS`.',
  },
  config_context: {
    type: 'string',
    presence: 'optional',
    description: "The kubeconfig's context. Default: `KUBE_CTX`, else its `current-context`.",
  },
  config_context_cluster: {
    type: 'string',
    presence: 'optional',
    description: "A cluster of the kubeconfig, in place of the context's. Default: `KUBE_CTX_CLUSTER`.",
  },
  config_context_auth_info: {
    type: 'string',
    presence: 'optional',
    description: "A user of the kubeconfig, in place of the context's. Default: `KUBE_CTX_AUTH_INFO`.",
  },
  host: {
    type: 'string',
    presence: 'optional',
    check: (text) =>
      text === '' || serverUrl(text) ? undefined : 'Write https://HOST[:PORT], with no user or password.',
    description: "The API server's real URL, also if only the bastion can reach it. Default: `KUBE_HOST`.",
  },
  cluster_ca_certificate: {
    type: 'string',
    presence: 'optional',
    check: checkPem('CERTIFICATE'),
    description: "The cluster's certificate authority, in PEM. Default: `KUBE_CLUSTER_CA_CERT_DATA`.",
  },
  tls_server_name: {
    type: 'string',
    presence: 'optional',
    description:
      "The name on the API server's certificate. Default: `KUBE_TLS_SERVER_NAME`, else that in its URL.",
  },
  insecure: {
    type: 'bool',
    presence: 'optional',
    description: "Do not check the API server's certificate. Default: `KUBE_INSECURE`, else `false`.",
  },
  token: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    description: 'A bearer token. Default: `KUBE_TOKEN`.',
  },
  client_certificate: {
    type: 'string',
    presence: 'optional',
    check: checkPem('CERTIFICATE'),
    description: 'A client certificate, in PEM. Default: `KUBE_CLIENT_CERT_DATA`.',
  },
  client_key: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    check: checkPem('PRIVATE KEY'),
    description: "The client certificate's key, in PEM. Default: `KUBE_CLIENT_KEY_DATA`.",
  },
  proxy_url: {
    type: 'string',
    presence: 'optional',
    sensitive: true,
    check: checkProxyUrl,
    description: 'An HTTP, HTTPS or SOCKS5 proxy in front of the API server. Default: `KUBE_PROXY_URL`.',
  },
  through: {
    type: 'string',
    presence: 'optional',
    check: (text) => (text === '' || WAYS.includes(text) ? undefined : `Write one of: ${WAYS.join(', ')}.`),
    description:
      'The way to the API server: `ssh`, `ssm`, `iap`, `azure_bastion` or `direct`. Default: `ssh` if a bastion or ' +
      "a cloud's VM is set, `ssm` for `aws_ssm`, `iap` for a `dest_group`, `azure_bastion` for a cluster, else `direct`.",
  },
  exec: {
    type: { nesting: 'block', attributes: EXEC_ATTRIBUTES },
    presence: 'optional',
    description:
      'A program that prints credentials, such as `aws eks get-token`. It runs again when they expire.',
  },
} as const satisfies Attributes;

/** The variables of hashicorp/kubernetes that stand in for a setting of text. */
export const VARIABLES = {
  config_path: 'KUBE_CONFIG_PATH',
  config_context: 'KUBE_CTX',
  config_context_cluster: 'KUBE_CTX_CLUSTER',
  config_context_auth_info: 'KUBE_CTX_AUTH_INFO',
  host: 'KUBE_HOST',
  cluster_ca_certificate: 'KUBE_CLUSTER_CA_CERT_DATA',
  tls_server_name: 'KUBE_TLS_SERVER_NAME',
  token: 'KUBE_TOKEN',
  client_certificate: 'KUBE_CLIENT_CERT_DATA',
  client_key: 'KUBE_CLIENT_KEY_DATA',
  proxy_url: 'KUBE_PROXY_URL',
} as const satisfies Partial<Record<keyof typeof KUBERNETES_ATTRIBUTES, string>>;
