// Set-ups of credentials, each with the login that it must lead to. hashicorp/azurerm is held to the same list.
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  type Azure,
  CLIENT,
  CLIENT_SECRET,
  FEDERATED,
  JOB_TOKEN,
  registerCertificate,
  SERVICE_CONNECTION,
  SUBSCRIPTION,
  TENANT,
} from './azure.ts';
import { scratchFolder } from './cleanup.ts';
import { writeFiles } from './machine.ts';

export type Variables = Record<string, string>;

interface LoginCase {
  readonly name: string;
  readonly env: Variables;
  /** As in `Entra.logins`, or `cli`. Undefined if there must be none. */
  readonly login: string | undefined;
}

/** Puts a shell script on PATH as `az`. Its calls go into the file `calls` beside it. */
export function fakeAzureCli(script: string): { env: Variables; calls(): string } {
  const folder = scratchFolder();
  writeFiles(folder, { az: `#!/bin/sh\necho "$*" >> ${folder}/calls\n${script}\n`, calls: '' });
  chmodSync(join(folder, 'az'), 0o755);
  return {
    env: { PATH: `${folder}:/usr/bin:/bin`, ARM_USE_CLI: '' },
    calls: () => readFileSync(join(folder, 'calls'), 'utf8'),
  };
}

/** A script that answers as release 2.45 does after `az login`. */
export function loggedInScript({ entra, url }: Azure): string {
  const accessToken = entra.issue('cli').access_token;
  const account = JSON.stringify({
    id: SUBSCRIPTION,
    tenantId: TENANT,
    isDefault: true,
    user: { name: 'a', type: 'user' },
  });
  const token = JSON.stringify({
    accessToken,
    expiresOn: '2099-01-01 10:00:00.000000',
    tenant: TENANT,
    tokenType: 'Bearer',
  });
  return `case "$*" in
    version*) echo '{"azure-cli": "2.45.0"}';;
    "account show"*) echo '${account}';;
    "account list"*) echo '[${account}]';;
    "account get-access-token --scope ${url}/.default --subscription ${SUBSCRIPTION} -o=json") echo '${token}';;
  esac`;
}

async function loginCases(azure: Azure): Promise<{ cases: LoginCase[]; cliCalls(): string }> {
  const folder = scratchFolder();
  writeFiles(folder, {
    id: `${CLIENT}\n`,
    secret: `${CLIENT_SECRET}\r\n`,
    token: `${FEDERATED}file\n`,
    pod: `${FEDERATED}pod`,
  });
  const pack = await registerCertificate(azure);
  const cli = fakeAzureCli(loggedInScript(azure));
  const ids = { ARM_TENANT_ID: TENANT, ARM_CLIENT_ID: CLIENT };
  const archive = (path: string, password: string): Variables => ({
    ...ids,
    ARM_CLIENT_CERTIFICATE_PATH: path,
    ARM_CLIENT_CERTIFICATE_PASSWORD: password,
  });
  const certificate = archive(await pack(' pässword '), ' pässword ');
  const tripleDes = ['-keypbe', 'PBE-SHA1-3DES', '-certpbe', 'PBE-SHA1-3DES', '-macalg', 'sha1'];
  const secret = { ...ids, ARM_CLIENT_SECRET: CLIENT_SECRET };
  const token = { ...ids, ARM_USE_OIDC: 'true', ARM_OIDC_TOKEN: `${FEDERATED}variable` };
  const github = {
    ...ids,
    ARM_USE_OIDC: '1',
    ACTIONS_ID_TOKEN_REQUEST_URL: `${azure.url}/github?job=7`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: JOB_TOKEN,
  };
  const pipelines = {
    ...ids,
    ARM_USE_OIDC: 'true',
    SYSTEM_OIDCREQUESTURI: `${azure.url}/pipelines`,
    SYSTEM_ACCESSTOKEN: JOB_TOKEN,
  };
  const pod = {
    ARM_USE_AKS_WORKLOAD_IDENTITY: 'true',
    AZURE_TENANT_ID: TENANT,
    AZURE_CLIENT_ID: CLIENT,
    AZURE_FEDERATED_TOKEN_FILE: join(folder, 'pod'),
  };
  const msi = { ARM_USE_MSI: 'true' };
  const rows: [string, Variables, string | undefined][] = [
    ['a certificate, before a secret', { ...certificate, ...secret }, 'certificate'],
    [
      'a certificate in the older format',
      archive(await pack('pässword', ...tripleDes), 'pässword'),
      'certificate',
    ],
    [
      'a certificate in base64, with no password',
      { ...ids, ARM_CLIENT_CERTIFICATE: readFileSync(await pack(''), 'base64') },
      'certificate',
    ],
    ['a cloud with a name of its own', { ...secret, ARM_ENVIRONMENT: 'StandIn' }, 'secret'],
    ['a secret, before OIDC', { ...secret, ...token }, 'secret'],
    [
      'an id and a secret in files',
      {
        ARM_TENANT_ID: TENANT,
        ARM_CLIENT_ID_FILE_PATH: join(folder, 'id'),
        ARM_CLIENT_SECRET_FILE_PATH: join(folder, 'secret'),
      },
      'secret',
    ],
    [
      'a secret that differs from its file',
      { ...ids, ARM_CLIENT_SECRET: 'other', ARM_CLIENT_SECRET_FILE_PATH: join(folder, 'secret') },
      undefined,
    ],
    ["an OIDC token, before the job's", { ...github, ...token }, 'variable'],
    [
      'an OIDC token in a file',
      { ...ids, ARM_USE_OIDC: 'true', ARM_OIDC_TOKEN_FILE_PATH: join(folder, 'token') },
      'file',
    ],
    ['an OIDC token without use_oidc', { ...token, ARM_USE_OIDC: '' }, undefined],
    ['GitHub Actions, before a managed identity', { ...github, ...msi }, 'github'],
    [
      'Azure Pipelines',
      { ...pipelines, ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID: SERVICE_CONNECTION },
      'pipelines',
    ],
    [
      "Azure Pipelines, by azapi's variable",
      { ...pipelines, ARM_OIDC_AZURE_SERVICE_CONNECTION_ID: SERVICE_CONNECTION },
      'pipelines',
    ],
    ["a pod's workload identity", pod, 'pod'],
    ["a pod's workload identity, and another client", { ...pod, ARM_CLIENT_ID: TENANT }, undefined],
    ['a managed identity, before the CLI', { ...msi, ...cli.env }, 'system identity'],
    ['one of several managed identities', { ...msi, ARM_CLIENT_ID: CLIENT }, 'user identity'],
    [
      'the CLI, and not the AZURE_ variables',
      { ...cli.env, AZURE_TENANT_ID: TENANT, AZURE_CLIENT_ID: CLIENT, AZURE_CLIENT_SECRET: CLIENT_SECRET },
      'cli',
    ],
    ['the CLI, if a secret has no tenant', { ...cli.env, ...secret, ARM_TENANT_ID: '' }, 'cli'],
    ['nothing', {}, undefined],
  ];
  const cases = rows.map(([name, env, login]) => ({ name, env: { ...azure.cloudEnv, ...env }, login }));
  return { cases, cliCalls: cli.calls };
}

/** Runs a client in each set-up, and says how it logged in. `succeeds` resolves to whether it could read the bastion. */
export async function loginsOf(
  azure: Azure,
  succeeds: (env: Variables) => Promise<boolean>,
): Promise<Record<'found' | 'expected', object>> {
  const { cases, cliCalls } = await loginCases(azure);
  const found: Record<string, string | undefined> = {};
  for (const { name, env } of cases) {
    const [logins, calls] = [azure.entra.logins.length, cliCalls().length];
    const hasRead = await succeeds(env);
    const ways = new Set(azure.entra.logins.slice(logins));
    if (cliCalls().slice(calls).includes('get-access-token')) ways.add('cli');
    found[name] = hasRead ? [...ways].join() : undefined;
  }
  return { found, expected: Object.fromEntries(cases.map(({ name, login }) => [name, login])) };
}
