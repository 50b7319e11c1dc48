import type { Diagnostic } from './diagnostic.ts';
import {
  blockNamed,
  checkedConfig,
  decodePrivate,
  encodePrivate,
  encodeResult,
  RefusedCall,
  validate,
  whollyKnown,
} from './exchange.ts';
import { tfplugin6 as wire } from './generated/messages.cjs';
import { log } from './log.ts';
import type { Block, Call, Provider } from './provider.ts';
import { applyChange, planChange, readResource, refuseImport, upgradeState } from './resource-calls.ts';
import type { CallContext, RpcMethod, Rpc } from './rpc.ts';
import type { Attributes } from '../model/schema.ts';
import { diagnosticToWire, schemaToWire } from './to-wire.ts';
import { mapValues } from './values.ts';

const SERVICE = '/tfplugin6.Provider';

const serverCapabilities: wire.IServerCapabilities = {
  planDestroy: true,
  // Terraform then asks for the schema once a command, and not at every launch.
  getProviderSchemaOptional: true,
};

/** The rest of the protocol is about what this provider does not offer: functions, identities, lists, actions and stores. */
const EMPTY_METHODS = [
  ...['GetFunctions', 'CallFunction', 'GetResourceIdentitySchemas', 'UpgradeResourceIdentity'],
  ...['MoveResourceState', 'GenerateResourceConfig', 'RenewEphemeralResource'],
  ...['ValidateListResourceConfig', 'ValidateActionConfig', 'PlanAction'],
  ...['ValidateStateStoreConfig', 'ConfigureStateStore', 'WriteStateBytes'],
  ...['LockState', 'UnlockState', 'GetStates', 'DeleteState'],
];
const EMPTY_STREAMS = ['ListResource', 'InvokeAction', 'ReadStateBytes'];

/** Serves a method whose failures are diagnostics. `onFailure` gives the rest of such an answer. */
type Serve = <Request, Response extends wire.IDiagnosticsResponse>(
  name: string,
  request: RpcMethod<Request, Response>['request'],
  response: RpcMethod<Request, Response>['response'],
  answer: (request: Request, call: Call & CallContext) => Promise<NoInfer<Response>> | NoInfer<Response>,
  onFailure?: (request: Request) => NoInfer<Response>,
) => void;

export function addProviderService(rpc: Rpc, provider: Provider): void {
  const serve: Serve = (name, request, response, answer, onFailure) => {
    rpc.serve({ path: `${SERVICE}/${name}`, request, response }, async (message, { signal, afterwards }) => {
      const started = Date.now();
      const diagnostics: Diagnostic[] = [];
      let result;
      try {
        result = await answer(message, {
          signal,
          afterwards,
          report: (diagnostic) => diagnostics.push(diagnostic),
        });
      } catch (error) {
        diagnostics.push(...(error instanceof RefusedCall ? error.diagnostics : [provider.diagnose(error)]));
        result = onFailure?.(message);
      }
      log('debug', `Answered ${name} in ${Date.now() - started} ms`);
      return Object.assign({}, result, { diagnostics: diagnostics.map(diagnosticToWire) });
    });
  };

  serveProviderBlock(serve, provider);
  serveDataSources(serve, provider);
  serveResources(serve, provider);
  serveEphemeralResources(serve, provider);
  rpc.serve({ path: `${SERVICE}/StopProvider`, request: wire.Empty, response: wire.StopResponse }, () => {
    rpc.abortCalls();
    return {};
  });
  for (const name of EMPTY_METHODS)
    rpc.serve({ path: `${SERVICE}/${name}`, request: wire.Empty, response: wire.Empty }, () => ({}));
  for (const name of EMPTY_STREAMS) rpc.serveEmptyStream(`${SERVICE}/${name}`);
}

function serveProviderBlock(serve: Serve, provider: Provider): void {
  const names = (blocks: object): wire.IBlockMetadata[] =>
    Object.keys(blocks).map((typeName) => ({ typeName }));
  serve('GetMetadata', wire.Empty, wire.MetadataResponse, () => ({
    serverCapabilities,
    dataSources: names(provider.dataSources),
    resources: names(provider.resources),
    ephemeralResources: names(provider.ephemeralResources),
  }));

  const schemas = (): wire.ISchemaResponse => ({
    serverCapabilities,
    provider: schemaToWire(provider),
    dataSourceSchemas: mapValues(provider.dataSources, schemaToWire),
    resourceSchemas: mapValues(provider.resources, schemaToWire),
    ephemeralResourceSchemas: mapValues(provider.ephemeralResources, schemaToWire),
  });
  const prepareSchemas = async (_: unknown, call: Call & CallContext): Promise<wire.ISchemaResponse> => {
    await provider.prepare(call);
    call.afterwards(() => void provider.workAhead());
    return schemas();
  };
  serve('GetProviderSchema', wire.Empty, wire.SchemaResponse, prepareSchemas, schemas);

  serve(
    'ValidateProviderConfig',
    wire.ValidateProviderRequest,
    wire.ValidateProviderResponse,
    (request, call) => {
      validate(provider, request.config, call);
      return {};
    },
  );
  serve('ConfigureProvider', wire.ConfigureRequest, wire.DiagnosticsResponse, async (request, call) => {
    await provider.configure(checkedConfig(provider, request.config, call), request.terraformVersion, call);
    return {};
  });
}

function serveValidation(
  serve: Serve,
  name: string,
  blocks: Readonly<Record<string, Block<Attributes>>>,
): void {
  serve(name, wire.BlockRequest, wire.DiagnosticsResponse, ({ typeName, config }, call) => {
    validate(blockNamed(blocks, typeName), config, call);
    return {};
  });
}

function serveDataSources(serve: Serve, { dataSources }: Provider): void {
  serveValidation(serve, 'ValidateDataResourceConfig', dataSources);
  serve('ReadDataSource', wire.BlockRequest, wire.StateResponse, async ({ typeName, config }, call) => {
    const source = blockNamed(dataSources, typeName);
    const values = await source.read(whollyKnown(checkedConfig(source, config, call)), call);
    return { state: encodeResult(source, values, config) };
  });
}

function serveResources(serve: Serve, provider: Provider): void {
  serveValidation(serve, 'ValidateResourceConfig', provider.resources);
  serve('UpgradeResourceState', wire.UpgradeRequest, wire.StateResponse, (request, call) =>
    upgradeState(provider, request, call),
  );
  serve(
    'ReadResource',
    wire.ReadRequest,
    wire.ReadResponse,
    (request, call) => readResource(provider, request, call),
    ({ currentState, privateData }) => ({ newState: currentState, privateData }),
  );
  serve('PlanResourceChange', wire.PlanRequest, wire.PlanResponse, (request, call) =>
    planChange(provider, request, call),
  );
  serve(
    'ApplyResourceChange',
    wire.ApplyRequest,
    wire.ApplyResponse,
    (request, call) => applyChange(provider, request, call),
    ({ priorState, plannedPrivate }) => ({ newState: priorState, privateData: plannedPrivate }),
  );
  serve('ImportResourceState', wire.ImportRequest, wire.ImportResponse, refuseImport);
}

function serveEphemeralResources(serve: Serve, { ephemeralResources }: Provider): void {
  serveValidation(serve, 'ValidateEphemeralResourceConfig', ephemeralResources);
  serve('OpenEphemeralResource', wire.BlockRequest, wire.OpenResponse, async ({ typeName, config }, call) => {
    const resource = blockNamed(ephemeralResources, typeName);
    const opened = await resource.open(checkedConfig(resource, config, call), call);
    return {
      result: encodeResult(resource, opened.values, config),
      privateData: encodePrivate(opened.private),
    };
  });
  serve('CloseEphemeralResource', wire.CloseRequest, wire.DiagnosticsResponse, async (request, call) => {
    await blockNamed(ephemeralResources, request.typeName).close(decodePrivate(request.privateData), call);
    return {};
  });
}
