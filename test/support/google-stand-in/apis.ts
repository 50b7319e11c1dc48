// The token endpoints, Compute Engine and OS Login, as far as a tunnel needs them.
import { generateKeyPairSync, verify } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { userInfo } from 'node:os';
import { type Key, sshKeygen } from '../keys.ts';
import { type Instance, PROJECT, REGION, VM_ACCOUNT, type World, ZONE } from './world.ts';

export const KEY_ACCOUNT = `terraform@${PROJECT}.iam.gserviceaccount.com`;
export const PERSON = 'person@example.com';
export const POOL = '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci';
export const FEDERATED = `principal:${POOL}/subject/job`;
export const [REFRESH_TOKEN, SUBJECT_TOKEN, RUNNER_TOKEN] = [
  '1//refresh-secret',
  'subject-secret',
  'runner-secret',
];
export const KEY_PAIR = generateKeyPairSync('rsa', { modulusLength: 2048 });

const SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

type Answer = readonly [status: number, body: unknown];
type Input = Partial<Record<string, string>>;

const failure = (code: number, message: string): Answer => [
  code,
  { error: { code, message, errors: [{ message }] } },
];
const itemsOf = (metadata: object): object => ({
  items: Object.entries(metadata).map(([key, value]: [string, unknown]) => ({ key, value })),
});

export class Apis {
  /** Keys in the callers' profiles. */
  readonly imported: { caller: string; key: string; expiresAt: number }[] = [];
  onImport: (keys: string[]) => void = () => undefined;
  /** Signs certificates. */
  authority: Key | undefined;
  readonly posixAccounts = new Set<string>();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  async answer({ method = '', url = '', headers }: IncomingMessage, body: string): Promise<Answer> {
    const world = this.#world;
    const { pathname, searchParams: query } = new URL(url, 'https://api');
    const path = decodeURIComponent(pathname);
    const caller = world.callerOf(headers.authorization);
    world.calls.push(`${caller ?? '-'} ${method} ${headers.host ?? ''}${path}`);
    const isForm = headers['content-type']?.startsWith('application/x-www-form-urlencoded');
    const isJson = headers['content-type']?.startsWith('application/json') && body;
    const input = (
      isForm ? Object.fromEntries(new URLSearchParams(body)) : isJson ? JSON.parse(body) : {}
    ) as Input;

    if (path.startsWith('/computeMetadata/v1/instance/service-accounts/default/')) {
      if (headers['metadata-flavor'] !== 'Google') return [403, ''];
      if (!world.isOnVm) return [404, ''];
      return path.endsWith('/email') ? [200, VM_ACCOUNT] : this.#token(VM_ACCOUNT);
    }
    if (path === '/runner')
      return headers.authorization === `Bearer ${RUNNER_TOKEN}` ? [200, { value: SUBJECT_TOKEN }] : [401, ''];
    if (method === 'POST' && /^\/(v1\/)?(oauth)?token$/.test(path)) {
      const granted = this.#granteeOf(input);
      // The words hold the request, secrets and all.
      return granted
        ? this.#token(granted)
        : [400, { error: 'invalid_grant', error_description: `Bad: ${body}` }];
    }
    if (path === '/v1/introspect') return [200, { active: true, username: FEDERATED }];
    if (!caller) return failure(401, `Invalid credentials: ${headers.authorization ?? ''}`);
    if (path === '/tokeninfo')
      return caller.includes('@') ? [200, { email: caller }] : [400, { error: 'invalid_token' }];

    const allowed = async (permission: string, answer: () => Answer | Promise<Answer>): Promise<Answer> =>
      world.denied.includes(permission) ? failure(403, `Required '${permission}' permission`) : answer();
    const route = `${method} ${path}`;
    const [, target] =
      /^POST \/v1\/projects\/-\/serviceAccounts\/(.+):generateAccessToken$/.exec(route) ?? [];
    if (target) {
      const { scope = [], delegates } = input as { scope?: string[]; delegates?: string[] | null };
      if (!scope.includes(SCOPE) || delegates?.some((one) => !one.startsWith('projects/-/serviceAccounts/')))
        return failure(400, 'Invalid argument');
      const expireTime = new Date(Date.now() + world.tokenSeconds * 1000).toISOString().replace(/\.\d+/, '');
      return allowed('iam.serviceAccounts.getAccessToken', () => [
        200,
        { accessToken: world.issueToken(target), expireTime },
      ]);
    }
    const [, project, zone, name, attributes] =
      /^GET \/compute\/v1\/projects\/([^/]+)(?:\/zones\/([^/]+)\/instances\/([^/]+)(\/getGuestAttributes)?)?$/.exec(
        route,
      ) ?? [];
    if (project && !name)
      return allowed('compute.projects.get', () => [
        200,
        { name: project, commonInstanceMetadata: itemsOf(world.projectMetadata) },
      ]);
    if (project && name) {
      const instance = zone === ZONE ? world.instances.get(`${project}/${name}`) : undefined;
      return allowed(attributes ? 'compute.instances.getGuestAttributes' : 'compute.instances.get', () => {
        if (!instance) return failure(404, `The resource '${path}' was not found`);
        return attributes ? hostKeysOf(instance, query) : [200, describe(instance, project, name)];
      });
    }
    return allowed('oslogin', () =>
      this.#osLogin(route.replace(`/users/${caller}`, '/users/me'), caller, query, input),
    );
  }

  #token(caller: string): Answer {
    return [
      200,
      {
        access_token: this.#world.issueToken(caller),
        token_type: 'Bearer',
        expires_in: this.#world.tokenSeconds,
      },
    ];
  }

  #granteeOf({ grant_type: grant, assertion = '', ...form }: Input): string | undefined {
    if (grant === 'refresh_token') return form.refresh_token === REFRESH_TOKEN ? PERSON : undefined;
    if (grant === 'urn:ietf:params:oauth:grant-type:token-exchange') {
      const isComplete =
        form.audience?.startsWith(POOL) &&
        /\/auth\/(cloud-platform|iam)\b/.test(form.scope ?? '') &&
        form.subject_token_type &&
        form.requested_token_type;
      return isComplete && form.subject_token?.trim() === SUBJECT_TOKEN ? FEDERATED : undefined;
    }
    const [head = '', claims = '', signature = ''] = assertion.split('.');
    const isSigned = verify(
      'sha256',
      Buffer.from(`${head}.${claims}`),
      KEY_PAIR.publicKey,
      Buffer.from(signature, 'base64url'),
    );
    if (grant !== 'urn:ietf:params:oauth:grant-type:jwt-bearer' || !isSigned) return undefined;
    const { iss, aud, scope, exp } = JSON.parse(Buffer.from(claims, 'base64url').toString()) as Input;
    return aud === 'https://oauth2.googleapis.com/token' &&
      scope?.includes(SCOPE) &&
      Number(exp) * 1000 > Date.now()
      ? iss
      : undefined;
  }

  async #osLogin(route: string, caller: string, query: URLSearchParams, input: Input): Promise<Answer> {
    const { username } = userInfo();
    const posixAccounts =
      this.posixAccounts.has(caller) || route.endsWith(':importSshPublicKey')
        ? [{ username: 'not_primary' }, { username, primary: true }]
        : [];
    if (route === 'GET /v1/users/me/loginProfile' && query.get('projectId') === PROJECT)
      return [200, { name: caller, posixAccounts }];
    if (
      route === 'POST /v1/users/me:importSshPublicKey' &&
      query.get('projectId') === PROJECT &&
      query.get('regions') === REGION
    ) {
      if (!caller.includes('@')) return failure(400, 'Federated callers need a certificate');
      this.posixAccounts.add(caller);
      this.imported.push({
        caller,
        key: input.key ?? '',
        expiresAt: Number(input.expirationTimeUsec ?? Infinity) / 1000,
      });
      this.onImport(this.imported.filter(({ expiresAt }) => expiresAt > Date.now()).map(({ key }) => key));
      return [200, { loginProfile: { name: caller, posixAccounts } }];
    }
    if (route === `POST /v1/users/me/projects/${PROJECT}`) {
      this.posixAccounts.add(caller);
      return [200, { username }];
    }
    if (route === `POST /v1/projects/${PROJECT}/locations/${REGION}:signSshPublicKey` && this.authority) {
      const computeInstance = `projects/${PROJECT}/zones/${ZONE}/instances/${this.#world.instance.id}`;
      if (input.computeInstance !== computeInstance || input.serviceAccount !== VM_ACCOUNT)
        return failure(400, 'Invalid argument');
      if (!this.posixAccounts.has(caller)) return failure(404, 'No POSIX account');
      const file = `${this.authority.file}-${String(this.#world.calls.length)}`;
      writeFileSync(`${file}.pub`, input.sshPublicKey ?? '');
      await sshKeygen(
        '-s',
        this.authority.file,
        '-I',
        caller,
        '-n',
        username,
        '-V',
        '-1m:+5m',
        `${file}.pub`,
      );
      return [200, { signedSshPublicKey: readFileSync(`${file}-cert.pub`, 'utf8').trim() }];
    }
    return failure(
      route.includes('/users/') && !route.includes('/users/me') ? 403 : 404,
      `No such call: ${route}`,
    );
  }
}

function describe({ id, status, metadata }: Instance, project: string, name: string): object {
  const zone = `https://www.googleapis.com/compute/v1/projects/${project}/zones/${ZONE}`;
  const networkInterfaces = [{ name: 'nic0', networkIP: '10.0.0.2' }];
  return {
    id,
    name,
    status,
    zone,
    selfLink: `${zone}/instances/${name}`,
    metadata: itemsOf(metadata),
    networkInterfaces,
    serviceAccounts: [{ email: VM_ACCOUNT }],
  };
}

function hostKeysOf({ hostKeys }: Instance, query: URLSearchParams): Answer {
  if (query.get('queryPath') !== 'hostkeys/' || hostKeys.length === 0)
    return failure(404, "The resource 'hostkeys/' of type 'Guest Attribute' was not found.");
  const items = hostKeys
    .map((line) => line.split(' '))
    .map(([key, value]) => ({ namespace: 'hostkeys', key, value }));
  return [200, { queryValue: { items } }];
}
