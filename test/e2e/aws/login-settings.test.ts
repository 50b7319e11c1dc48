// The settings that are pasted from a provider "aws" block, with hashicorp/aws as the judge of what they mean.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { awsBlock, codeIn, INSTANCE, startAws } from '../../support/aws.ts';
import { jumphost } from '../../support/command-line.ts';
import { createWorkspace, ROOT, startHttpTarget } from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';

const role = (name, account = '111122223333') => `arn:aws:iam::${account}:role/${name}`;
let web;

beforeAll(async () => {
  web = await startHttpTarget();
});

const tunnel = (block) => `data "jumphost_ssm" "web" {\nport = ${web.port}\n${block}}\n`;

function check(workspace, ...options) {
  return jumphost(workspace, ['check', '--type', 'ssm', ...options, `localhost:${web.port}`]);
}

/** The roles that led to the last call of an action, with all that was asked of STS, and where. */
function rolesBefore(action, calls) {
  const last = calls.findLast(({ Action }) => Action === action);
  const before = ({ Key }) => {
    const issuer = calls.find(({ Issued }) => Issued !== '' && Issued === Key);
    if (!issuer) return [Key];
    // Go sends the members of a map in any order.
    const params = Object.entries(issuer.Params).map(
      ([name, value]) => `${name.replace(/\d+/, 'N')}=${value}`,
    );
    return [...before(issuer), { host: issuer.Host, params: params.sort() }];
  };
  return before(last);
}

const CHAIN = `
  sts_region             = "us-east-1"
  use_fips_endpoint      = true
  use_dualstack_endpoint = true
  allowed_account_ids    = ["444455556666"]
  assume_role {
    role_arn            = "${role('hub')}"
    session_name        = "ci"
    source_identity     = "me@corp.test"
    tags                = { team = "R&D", run = "1 + 1" }
    transitive_tag_keys = toset(["team"])
    duration            = "1h30m"
  }
  dynamic "assume_role" {
    for_each = ["spoke"]
    content {
      role_arn     = "${role('${assume_role.value}', '444455556666')}"
      session_name = "ci"
      external_id  = "the-id"
      duration     = "15m"
      policy       = jsonencode({ Statement = [{ Effect = "Allow", Action = "ssm:*", Resource = "*" }] })
      policy_arns  = ["arn:aws:iam::aws:policy/ReadOnlyAccess"]
    }
  }`;
const WEB_IDENTITY = `
  assume_role_with_web_identity {
    role_arn                = "${role('web')}"
    session_name            = "ci"
    duration                = "20m"
    web_identity_token_file = "~/token"
  }
  assume_role {
    role_arn     = "${role('deploy')}"
    session_name = "ci"
    duration     = "1h"
  }`;

test.each([
  ['two roles with every setting', CHAIN, 'AKIA-env'],
  ['a web identity, which wins over keys in the environment', WEB_IDENTITY, ''],
])('%s: STS is asked what hashicorp/aws asks', async (_, login, firstKey) => {
  const aws = await startAws();
  const env = { ...aws.env, AWS_ENDPOINT_URL: undefined, HTTPS_PROXY: aws.url };
  const plan = async (configuration, providers) => {
    const workspace = await createWorkspace(configuration, { providers, env });
    writeFiles(workspace.home, { token: 'web-token' });
    await workspace.succeed(['plan']);
  };

  await plan(`provider "aws" {\n${login}\n}\ndata "aws_partition" "this" {}`, ['aws']);
  const theirs = rolesBefore('sts:GetCallerIdentity', (await aws.state()).Calls);
  await plan(tunnel(awsBlock('aws_ssm', {}, login)), []);

  expect(rolesBefore('ssm:StartSession', (await aws.state()).Calls)).toEqual(theirs);
  expect([theirs[0], theirs.length]).toEqual([firstKey, 3]);
});

test("the guide's block applies from a saved plan, and a token in the provider block is stored nowhere", async () => {
  const aws = await startAws();
  const [block] = codeIn('aws.md', 'Roles and accounts', 'hcl');
  const workspace = await createWorkspace(
    `variable "oidc_token" { ephemeral = true }
    ${block}
    resource "jumphost_ssm" "web" { port = ${web.port} }
    resource "null_resource" "fetch" {
      provisioner "local-exec" { command = "curl -fsS \${jumphost_ssm.web.local_address}/guide" }
    }`,
    { env: { ...aws.endpoints, TF_VAR_oidc_token: 'web-token-of-ci' } },
  );

  await workspace.applySavedPlan();

  expect(web.requests).toContain('/guide');
  expect(rolesBefore('ssm:StartSession', (await aws.state()).Calls)).toHaveLength(4);
  const { resources } = JSON.parse(workspace.state());
  const stored = resources.find(({ type }) => type === 'jumphost_ssm').instances[0].attributes.resume;
  expect(stored).toContain('role/deploy');
  expect(workspace.state()).not.toContain('web-token-of-ci');
});

test.each(['allowed', 'forbidden'])(
  '%s_account_ids stops the wrong account before any session',
  async (list) => {
    const aws = await startAws();
    const workspace = await createWorkspace({}, { env: aws.env });
    const [listed, other] = ['444455556666', '777788889999'];
    const [right, wrong] = list === 'allowed' ? [listed, other] : [other, listed];
    const options = ['--aws-ssm-instance-id', INSTANCE, `--aws-ssm-${list}-account-ids`, listed];
    const checkIn = (account) =>
      check(workspace, ...options, '--aws-ssm-assume-role-role-arn', role('a', account));

    expect((await checkIn(wrong)).text).toContain(
      `account ${wrong}, which \`${list}_account_ids\` rules out`,
    );
    expect((await aws.state()).Sessions).toEqual([]);
    expect(await checkIn(right)).toMatchObject({ code: 0 });
  },
);

test.each([
  ['slow', 'SSM', 1200, ['--aws-ssm-instance-id', INSTANCE]],
  ['fast', 'EC2', -1200, ['--aws-ssm-instance-tags', 'Name=a']],
  ['slow', 'STS', 1200, ['--aws-ssm-instance-id', INSTANCE, '--aws-ssm-assume-role-role-arn', role('a')]],
  ['fast', 'STS', -7200, ['--aws-ssm-instance-id', INSTANCE, '--aws-ssm-assume-role-role-arn', role('a')]],
])('a clock that is %s costs one refused call to %s', async (_, service, ClockAheadSeconds, options) => {
  const aws = await startAws({ ClockAheadSeconds, Instances: { [INSTANCE]: { Tags: { Name: 'a' } } } });

  expect(await check(await createWorkspace({}, { env: aws.env }), ...options)).toMatchObject({ code: 0 });

  const { Calls } = await aws.state();
  const refused = Calls.filter(({ Error }) => Error !== '');
  expect(refused.map(({ Action }) => Action.split(':')[0])).toEqual([service.toLowerCase()]);
  expect(Calls.filter(({ Issued }) => Issued !== '')).toHaveLength(service === 'STS' ? 1 : 0);
});

test('the state of version 0.2.0, which had one assume_role, plans only to drop a secret and is destroyed', async () => {
  const aws = await startAws();
  const blockFor = (name) =>
    awsBlock('aws_ssm', {}, `assume_role {\nrole_arn = "${role(name)}"\nexternal_id = "the-id"\n}`);
  const named = (form, name, inner = '') =>
    `${form} "jumphost_ssm" "${name}" {\nname = "${name}"\nport = 5432\ncheck_target = false\n${inner}}\n`;
  const workspace = await createWorkspace(
    `provider "jumphost" {\n${blockFor('deploy')}}\n${named('resource', 'shared')}` +
      named('resource', 'own', blockFor('own')) +
      named('data', 'read', `store_secrets = true\n${blockFor('own')}`),
    { env: aws.env },
  );
  const state = readFileSync(join(ROOT, 'test/fixtures/state-0.2.0-roles.json'), 'utf8');
  await workspace.write({ 'terraform.tfstate': state });

  expect((await workspace.plan()).text).toMatch(/jumphost_ssm.own will be updated.*0 to add, 1 to change/s);
  await workspace.applySavedPlan('-destroy');

  const starts = (await aws.state()).Calls.filter(({ Action }) => Action === 'ssm:StartSession');
  expect(new Set(starts.map(({ Key }) => Key.split('-')[1]))).toEqual(new Set(['deploy', 'own']));
});
