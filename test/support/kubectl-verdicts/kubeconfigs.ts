// Seeded kubeconfigs, with the variations that people type and that tools write.
import { Dice } from './dice.ts';
import { type Certificate, certificate, NO_AUTHORITY } from './certificates.ts';
import type { Case, World } from './world.ts';
import { Pairs, saved, Verbatim, YamlWriter } from './yaml-styles.ts';

const EXEC = 'client.authentication.k8s.io';
const NAMES = [
  'prod',
  'arn:aws:eks:eu-west-1:123456789012:cluster/prod',
  'me@corp',
  'my dev',
  'zoë',
  '0123',
  'no',
];
const FLAGS = ['true', 'yes', 'On', 'Y', 'false', 'no', 'OFF', '!!bool false', '!!bool "yes"', '~', '"true"'];
const TYPED = ['8000', 'false', 'no', '0755', '0x1F', '1_000', '1e3', '.5', '-0b11', '0o17', '09', '1:30']
  .concat(['2024-01-02', '~', '"8000"', '!!str 1', '!!float 1', '!!int "7"', '1.10', '+1', 'text', 'nULL'])
  .map((text) => new Verbatim(text));

/** kubectl ignores text after the end of the document, and drops TLS for a `server` that has no scheme. */
const KNOWN_STOPS = /at line \d+ \(end of the stream or a document separator is expected|does not speak TLS/;

/** A plugin that notes how it was run, and prints the file `answer` beside it. */
const plugin = (name: string): string => `#!/bin/sh
printf '%s\\0' "$KUBERNETES_EXEC_INFO" ${name} "$PROFILE" "$@" > "$HOME/plugin-run"
cat "$HOME/answer"
`;

type Entry = Record<string, unknown>;

interface Places {
  readonly secure: readonly number[];
  readonly plain: number;
  readonly proxies: readonly string[];
  readonly ca: string;
  readonly clients: readonly Certificate[];
}

export async function kubeconfigCases(world: World, seed: number, count: number): Promise<Case[]> {
  const proxy = await world.startProxy('plain', []);
  const places = {
    secure: await Promise.all(['one', 'two'].map((name) => world.startApiServer(name, [world.serving]))),
    plain: await world.startApiServer('plain', []),
    proxies: [
      `http://127.0.0.1:${proxy}`,
      `http://me:p%40ss@127.0.0.1:${proxy}`,
      `https://127.0.0.1:${await world.startProxy('secure', [world.serving])}`,
    ],
    ca: world.authority.pem,
    clients: ['ann', 'bob'].map((name) => certificate(name, { extensions: [NO_AUTHORITY] })),
  };
  const random = new Dice(String(seed));
  return Array.from({ length: count }, (_, index) =>
    new CaseMaker(random, places).make(`kubeconfig ${index}`),
  );
}

class CaseMaker {
  readonly #random: Dice;
  readonly #places: Places;
  readonly #files: Record<string, string | Buffer> = {
    'bin/login': plugin('usual'),
    'alt/login': plugin('alt'),
  };
  /** That of the kubeconfig that is being made. */
  #folder = '';
  #serial = 0;

  constructor(random: Dice, places: Places) {
    this.#random = random;
    this.#places = places;
  }

  make(name: string): Case {
    const main = this.#random.chance(0.05) ? undefined : this.#random.pick(NAMES);
    const kubeconfigs = this.#random.pick([['config'], ['config'], ['.kube/config'], ['a/one', 'b/two']]);
    for (const path of kubeconfigs) {
      this.#folder = path.replace(/[^/]*$/, '');
      this.#files[path] = saved(this.#written(this.#config(main, kubeconfigs.length)), this.#random);
    }
    return {
      name,
      files: this.#files,
      kubeconfigs: this.#random.chance(0.1) ? ['absent', ...kubeconfigs, ...kubeconfigs] : kubeconfigs,
      context: this.#maybe(0.1, 'other'),
      stopsWith: KNOWN_STOPS,
    };
  }

  #maybe<Value>(chance: number, ...values: Value[]): Value | undefined {
    return this.#random.chance(chance) ? this.#random.pick(values) : undefined;
  }

  #unique(what: string): string {
    return `${what}-${this.#serial++}`;
  }

  /** Gives its path as the kubeconfig names it. */
  #file(content: string): string {
    const name = `${this.#random.pick(['', 'pki/', 'my files/'])}${this.#unique('file')}`;
    this.#files[this.#folder + name] = content;
    return this.#random.pick(['', './']) + name;
  }

  #written(config: object): string {
    const hasYaml = (value: unknown): boolean =>
      value instanceof Verbatim ||
      value instanceof Pairs ||
      (typeof value === 'object' && Object.values(value ?? {}).some(hasYaml));
    if (!hasYaml(config)) return `${JSON.stringify(config, null, this.#random.pick([0, 2, '\t']))}\n`;
    return new YamlWriter(this.#random, this.#random.pick([0, 0.03, 0.15])).document(config);
  }

  #config(main: string | undefined, files: number): object {
    const list = (what: string, entry: (name?: string) => Entry): object[] =>
      [main, 'other']
        .filter(() => files === 1 || this.#random.chance(0.8))
        .map((name) => ({ name, [what]: this.#merged(entry(name), () => entry('other')) }));
    return {
      apiVersion: this.#maybe(0.9, 'v1'),
      kind: this.#maybe(0.9, 'Config'),
      preferences: this.#maybe<unknown>(0.5, {}, null, { colors: true }),
      clusters: list('cluster', () => this.#cluster()),
      users: list('user', () => this.#user()),
      contexts: list('context', (name) => ({ cluster: name, user: name, namespace: this.#maybe(0.2, 'x') })),
      'current-context': files > 1 && this.#random.chance(0.3) ? this.#maybe(0.5, '', 'other') : main,
    };
  }

  /** The entry, at times with another merged into it or with its keys twice. */
  #merged(entry: Entry, another: () => Entry): object {
    if (!this.#random.chance(0.15)) return entry;
    const own = Object.entries(entry);
    const added = this.#random.pick<() => [string, unknown][]>([
      () => [['<<', another()]],
      () => [['<<', [another(), another()]]],
      () => [['<<', new Pairs([['<<', another()]])]],
      () => Object.entries(another()),
      () => Object.entries(another()).map(([key, value]) => [key.toUpperCase(), value]),
    ])();
    return new Pairs(own.toSpliced(this.#random.pick([0, 1, own.length]), 0, ...added));
  }

  #data(text: string): unknown {
    const base64 = btoa(text);
    const odd = [base64.replace(/.{64}/g, '$&\n'), `${base64}\n`, btoa(text.replaceAll('\n', '\r\n'))];
    return this.#maybe<unknown>(0.2, ...odd, new Verbatim(JSON.stringify([...Buffer.from(text)]))) ?? base64;
  }

  #cluster(): Entry {
    const { secure, plain, proxies, ca } = this.#places;
    const path =
      this.#maybe(0.3, '/', '/k8s/clusters/c-1', '/a/', '//a//b', '/a/../b', '/a b', '/a?x=1') ?? '';
    if (this.#random.chance(0.08)) {
      return { server: this.#maybe(0.3, `127.0.0.1:${plain}`) ?? `http://127.0.0.1:${plain}${path}` };
    }
    const host = this.#maybe(0.2, 'https://localhost', 'HTTPS://LocalHost') ?? 'https://127.0.0.1';
    const trust = this.#random.pick<() => Entry>([
      () => ({ 'certificate-authority-data': this.#data(ca) }),
      () => ({
        'certificate-authority-data': this.#data(ca),
        'certificate-authority': this.#maybe(0.3, '', null),
      }),
      () => ({ 'certificate-authority': this.#file(ca) }),
      () => ({ 'insecure-skip-tls-verify': true }),
    ])();
    const flag = this.#maybe(0.1, ...FLAGS);
    const typed = (): unknown => this.#random.pick(TYPED);
    const extension = { port: typed(), list: [typed(), { cache: typed() }], [this.#unique('key')]: typed() };
    return {
      server: `${host}:${this.#random.pick(secure)}${path}`,
      ...trust,
      ...(flag !== undefined && { 'insecure-skip-tls-verify': new Verbatim(flag) }),
      'tls-server-name': this.#maybe(0.2, 'api.test', 'API.test', ''),
      'proxy-url': this.#maybe(0.1, ...proxies, ''),
      'disable-compression': this.#maybe(0.1, true, false),
      extensions: this.#maybe(0.5, [{ name: this.#maybe(0.2, 'cluster_info') ?? `${EXEC}/exec`, extension }]),
    };
  }

  #user(): Entry {
    const client = this.#random.pick(this.#places.clients);
    const token = (): string =>
      this.#unique('token') + (this.#maybe(0.2, '#1', ' two', ':a', '==', "'") ?? '');
    const tokenFile = (): string =>
      this.#maybe(0.2, 'absent') ?? this.#file(this.#maybe(0.2, '', '\n') ?? `${token()}\r\n`);
    const claims = Buffer.from('{"exp":4000000000}').toString('base64url');
    const oidc = {
      'idp-issuer-url': `http://127.0.0.1:${this.#places.plain}`,
      'client-id': this.#unique('client'),
    };
    const logins: (() => Entry)[] = [
      () => ({ token: token() }),
      () => ({ token: token(), tokenFile: this.#maybe(0.7, tokenFile()) }),
      () => ({ tokenFile: tokenFile(), token: this.#maybe(0.3, '', null) }),
      () => ({ username: this.#unique('zoë'), password: this.#maybe(0.8, 'p:w') }),
      () => ({
        'client-certificate-data': this.#data(client.pem),
        'client-key-data': this.#data(client.key),
      }),
      () => ({ 'client-certificate': this.#file(client.pem), 'client-key': this.#file(client.key) }),
      () => ({ token: token(), 'client-key-data': this.#data(client.key) }),
      () => ({ 'auth-provider': { name: 'oidc', config: { ...oidc, 'id-token': `e30.${claims}.x` } } }),
      () => ({ exec: this.#exec(client) }),
      () => ({ exec: this.#exec(client) }),
    ];
    const impersonation = {
      as: this.#random.pick(['admin', 'zoë', 'system:serviceaccount:a:b']),
      'as-uid': this.#maybe(0.3, 'u-1'),
      'as-groups': this.#maybe(0.5, ['a', 'b c'], [], ['']),
      'as-user-extra': this.#maybe<unknown>(
        0.4,
        { 'acme.com/x': ['1', '2'] },
        { 'why (%)': ['é'] },
        { a: [] },
      ),
    };
    return {
      ...this.#random.pick(logins)(),
      ...this.#maybe(0.25, ...logins)?.(),
      ...this.#maybe(0.2, impersonation),
    };
  }

  #exec({ pem, key }: Certificate): Entry {
    // One answer serves all plugins of a case, so they agree on its version.
    const isBeta = this.#files.answer?.includes('beta') ?? this.#random.chance(0.5);
    const apiVersion = `${EXEC}/${isBeta ? 'v1beta1' : 'v1'}`;
    const status = this.#maybe<object>(0.2, { clientCertificateData: pem, clientKeyData: key }) ?? {
      token: this.#unique('minted'),
      expirationTimestamp: this.#maybe(0.5, '2099-01-01T00:00:00Z', null),
    };
    const answer = { kind: 'ExecCredential', apiVersion, status };
    this.#files.answer ??= this.#random.chance(0.1)
      ? new YamlWriter(this.#random, 0).document(answer)
      : JSON.stringify(answer);
    this.#files[`${this.#folder}tools/login`] = plugin(`near-${this.#folder}`);
    const variable = (): object => ({
      name: 'PROFILE',
      value: this.#maybe(0.9, this.#unique('profile'), ''),
    });
    const words = ['--region', 'eu-west-1', '', ' two words ', '$HOME', 'a,b', '#', '12', 'a: b', '\\', null];
    return {
      apiVersion,
      command: this.#random.pick(['login', 'login', './tools/login', 'tools/login']),
      args: this.#maybe(
        0.8,
        Array.from({ length: this.#random.below(5) }, () => this.#random.pick(words)),
      ),
      env: this.#maybe(
        0.6,
        null,
        [variable()],
        [variable(), variable()],
        [{ name: 'PATH', value: 'alt:/bin' }],
      ),
      interactiveMode: this.#maybe(0.95, 'Never', 'IfAvailable'),
      provideClusterInfo: this.#maybe<unknown>(0.7, true, true, new Verbatim(this.#random.pick(FLAGS))),
    };
  }
}
