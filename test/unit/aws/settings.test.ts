import { join } from 'node:path';
import { awsPortKey } from '../../../src/legs/aws/attributes.ts';
import { endpointOf } from '../../../src/legs/aws/endpoints.ts';
import { refused } from '../../../src/legs/aws/problems.ts';
import { Profiles } from '../../../src/legs/aws/profiles.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { machineWith } from '../../support/machine.ts';

const ID = 'i-0123456789abcdef0';
const OWN = { services: 'own', endpoint_url: 'https://profile.test' };

test.each([
  ['https://ssm.eu-west-1.amazonaws.com/', 'eu-west-1', {}, {}],
  ['https://ssm.cn-north-1.amazonaws.com.cn/', 'cn-north-1', {}, {}],
  ['https://ssm-fips.us-east-1.amazonaws.com/', 'us-east-1', { AWS_USE_FIPS_ENDPOINT: 'true' }, {}],
  ['https://ssm.us-gov-west-1.amazonaws.com/', 'us-gov-west-1', {}, { use_fips_endpoint: 'true' }],
  ['https://ssm.eu-west-1.api.aws/', 'eu-west-1', { AWS_USE_DUALSTACK_ENDPOINT: 'TRUE' }, {}],
  [
    'https://one.test/',
    'eu-west-1',
    { AWS_ENDPOINT_URL_SSM: 'https://one.test', AWS_ENDPOINT_URL: 'https://all.test' },
    OWN,
  ],
  [
    'https://all.test/',
    'eu-west-1',
    { AWS_ENDPOINT_URL_EC2: 'https://one.test', AWS_ENDPOINT_URL: 'https://all.test' },
    OWN,
  ],
  ['https://section.test/', 'eu-west-1', {}, OWN],
  ['https://profile.test/', 'eu-west-1', {}, { endpoint_url: OWN.endpoint_url }],
  ['https://ssm.eu-west-1.amazonaws.com/', 'eu-west-1', { AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'true' }, OWN],
])('the endpoint is %s in %s with %j', (url, region, env, current) => {
  const lines = Object.entries(current).map((setting) => setting.join(' = '));
  const config = ['[default]', ...lines, '[services own]', 'ssm =', '  endpoint_url = https://section.test'];
  const { home } = machineWith({ config: config.join('\n') });
  const profiles = new Profiles({ configFiles: [join(home, 'config')], credentialsFiles: [], env });

  expect(endpointOf('ssm', region, env, profiles).href).toBe(url);
});

test("a port follows from the instance, and never from the machine's way to log in", () => {
  const tagged = { instance_tags: { b: '2', a: '1' }, region: 'eu-west-1', profile: 'mine' };
  const assume_role = ['444455556666', '111122223333'].map((id) => ({
    role_arn: `arn:aws:iam::${id}:role/plan`,
  }));

  expect(awsPortKey({ instance_id: ID, region: 'eu-west-1', profile: 'mine' })).toEqual([ID]);
  expect(awsPortKey({ ...tagged, assume_role })).toEqual(['eu-west-1', '111122223333', 'a', '1', 'b', '2']);
});

test('a route takes only the variables of AWS, and two profiles make two routes', async () => {
  const machine = machineWith();
  const leg = async (block, env) => {
    const route = await resolveRoute(
      { aws_ssm: block },
      'bastion',
      { ...machine, env },
      { lastLeg: 'aws-ssm' },
    );
    return route.paths[0][0];
  };

  expect(await leg({ instance_id: ID }, { CI_JOB_ID: '1' })).toEqual(
    await leg({ instance_id: ID }, { CI_JOB_ID: '2' }),
  );
  expect(await leg({ instance_id: ID }, { AWS_PROFILE: 'staging' })).not.toEqual(
    await leg({ instance_id: ID }, { AWS_PROFILE: 'production' }),
  );
});

test('the folders of SSL_CERT_DIR are made absolute, since the sidecar runs in another', async () => {
  const machine = machineWith({}, { SSL_CERT_DIR: 'certs:/etc/certs' });
  const route = await resolveRoute({ aws_ssm: { instance_id: ID } }, 'bastion', machine, {
    lastLeg: 'aws-ssm',
  });

  expect(route.paths[0][0].access.env.SSL_CERT_DIR).toBe(`${machine.cwd}/certs:/etc/certs`);
});

test("a refusal that quotes the request loses the session's token and control characters", () => {
  const message =
    'The canonical string was\n\x1b[2Jx-amz-security-token:to/ken+1 X-Amz-Security-Token=to%2Fken%2B1';
  const refusal = { action: 'ssm:StartSession', status: 400, code: 'InvalidSignatureException', message };

  expect(refused(refusal, 'access_key', ['to/ken+1']).problem.cause).toMatch(
    /was x-amz-security-token:\[redacted\] X-Amz-Security-Token=\[redacted\]\.$/,
  );
});
