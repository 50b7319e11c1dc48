// Kubeconfig files as tools write them and people edit them. The files of a case are merged in their order.
const PEM = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';

export const plain = (name: string, current = name) => `apiVersion: v1
kind: Config
current-context: "${current}"
clusters:
- name: ${name}
  cluster:
    server: https://${name}.example.com:6443
    certificate-authority-data: ${btoa(PEM)}
users:
- name: ${name}
  user:
    token: token-of-${name}
contexts:
- name: ${name}
  context:
    cluster: ${name}
    user: ${name}
`;

const ARN = 'arn:aws:eks:eu-west-1:123456789012:cluster/prod';
const EKS = `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: ${btoa(PEM)}
    server: https://ABC123.gr7.eu-west-1.eks.amazonaws.com
  name: ${ARN}
contexts:
- context:
    cluster: ${ARN}
    user: ${ARN}
  name: ${ARN}
current-context: ${ARN}
kind: Config
preferences: {}
users:
- name: ${ARN}
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      args:
      - --region
      - eu-west-1
      - eks
      - get-token
      - ""
      - " spaced "
      command: aws
      env:
      - name: AWS_PROFILE
        value: production
      installHint: Install the AWS CLI
        from its site.
      interactiveMode: IfAvailable
      provideClusterInfo: true
`;

const FILES = `current-context: c
clusters:
- name: c
  cluster: {server: "https://rancher.test/k8s/clusters/c-1", certificate-authority: ../pki/ca.crt, tls-server-name: api, proxy-url: "socks5://localhost:1080"}
users:
- name: u
  user:
    client-certificate: user.crt
    client-key: /etc/user.key
    tokenFile: ./token
    as: someone
    as-groups: [a, b]
    as-user-extra: {scopes: [view]}
contexts:
- {name: c, context: {cluster: c, user: u, namespace: ignored}}
`;

const EDITED = `# Edited by hand
---
current-context: staging   # not production
clusters:
  - name: production
    cluster: &usual
      server: https://production.test
      insecure-skip-tls-verify: yes
  - name: staging
    cluster:
      <<: *usual
      server: 'https://staging.test'
      extensions: null
users:
  - name: me
    user:
      token: >-
        folded
  - name: nobody
    user: {}
contexts:
  - name: staging
    context: { cluster: staging, user: me }
unknown-field: 1
`;

const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');

export const READABLE: Record<string, Record<string, string | Buffer | null>> = {
  'one cluster': { config: plain('a') },
  'as aws eks update-kubeconfig writes it': { config: EKS },
  'with relative paths': { 'sub/config': FILES },
  'with comments, anchors and YAML 1.1': { config: EDITED },
  'with CRLF and a byte order mark': { config: `\uFEFF${EKS.replaceAll('\n', '\r\n')}` },
  "as PowerShell's > writes it": { config: utf16(EKS.replaceAll('\n', '\r\n')) },
  'with wrapped base64': { config: plain('a').replace(/data: (.{20})/, 'data: |\n      $1\n      ') },
  'in JSON with tabs': {
    config: JSON.stringify(
      { 'current-context': 'j', clusters: [{ name: 'j', cluster: { server: 'https://j' } }], users: null },
      null,
      '\t',
    ),
  },
  'two files joined by cat': { config: plain('a') + plain('b') },
  'two documents': { config: `${plain('a')}---\n${plain('b')}` },
  'merged, where the first current-context wins': { one: plain('a'), two: plain('b') },
  'merged, where the first has no current-context': { one: plain('a', ''), two: plain('b') },
  'merged, where a name is taken whole from the first': {
    one: 'users:\n- name: a\n  user: {username: first, password: word}\n',
    two: plain('a'),
  },
  'merged, with paths relative to each file': { 'x/one': 'current-context: c\n', 'y/z/two': FILES },
  'merged with a missing and an empty file': { missing: null, empty: '', two: plain('b') },
};

export const UNREADABLE: Record<string, [text: string, cause: string]> = {
  'a tab as indentation': [plain('a').replace('    token', '\ttoken'), 'not YAML at line 12'],
  'an open quote': [plain('a').replace('token: ', 'token: "'), 'not YAML'],
  'an alias in place of a token': [plain('a').replace('token: ', 'token: *'), 'not YAML at line 12'],
  'one name twice': [
    plain('a').replace('users:\n', 'users:\n- name: a\n  user: {}\n'),
    'two users named "a"',
  ],
  'a mapping for a list': ['clusters:\n  a: {server: x}\n', '`clusters` is not a list'],
  'PEM for base64': [
    plain('a').replace(/data: .*/, 'data: "-----BEGIN"'),
    'certificate-authority-data` is not base64',
  ],
  'a manifest': ['apiVersion: v1\nkind: Pod\n', '`kind` is not Config'],
  'base64 of a whole file': [btoa(plain('a')), 'not a YAML mapping'],
};
