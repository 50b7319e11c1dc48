import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pinnedProgram } from '../../scripts/tools/programs.ts';
import { Child } from './child.ts';
import { scratchFolder } from './cleanup.ts';
import { type Google, PROJECT } from './google.ts';

/** The real gcloud, with a HOME of its own. It reaches nothing but the stand-in. `credentials` is a token or a file's JSON. */
export async function gcloudFor(
  { env }: Google,
  credentials: string | object,
): Promise<(...args: string[]) => Child> {
  const [program, home] = [await pinnedProgram('gcloud'), scratchFolder()];
  const file = join(home, 'credentials.json');
  writeFileSync(file, JSON.stringify(credentials));
  const all = {
    ...env,
    ...(typeof credentials === 'string'
      ? { CLOUDSDK_AUTH_ACCESS_TOKEN: credentials }
      : { CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE: file }),
    HOME: home,
    PATH: `${dirname(program)}:/usr/bin:/bin`,
    https_proxy: env.HTTPS_PROXY,
    no_proxy: 'localhost',
    PYTHONUNBUFFERED: '1',
    // It probes for a metadata server even with the checks turned off.
    GCE_METADATA_ROOT: env.GCE_METADATA_HOST,
    GCE_METADATA_IP: env.GCE_METADATA_HOST,
    NO_GCE_CHECK: 'true',
    CLOUDSDK_CORE_CHECK_GCE_METADATA: 'false',
    CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE: env.SSL_CERT_FILE,
    CLOUDSDK_CORE_DISABLE_PROMPTS: 'true',
    CLOUDSDK_CORE_DISABLE_USAGE_REPORTING: 'true',
    CLOUDSDK_CORE_PROJECT: PROJECT,
    CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK: 'true',
  };
  return (...args) => new Child([program, ...args], { env: all, cwd: home });
}
