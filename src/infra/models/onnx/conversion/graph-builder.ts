import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Values of `TensorProto.DataType` in onnx.proto. */
export const FLOAT_TYPE = 1;
const INT8_TYPE = 3;
const INT64_TYPE = 7;
const IR_VERSION = 8;
/** The version of each operator set, by domain. */
const OPERATOR_SETS = { '': 18, 'com.microsoft': 1 };
const ATTRIBUTE_TYPES = { float: 1, int: 2 };

// The field numbers of the messages in onnx.proto.
const MODEL_FIELDS = { irVersion: 1, graph: 7, opsetImport: 8 };
const OPERATOR_SET_FIELDS = { domain: 1, version: 2 };
const GRAPH_FIELDS = { node: 1, name: 2, initializer: 5, input: 11, output: 12 };
const NODE_FIELDS = { input: 1, output: 2, opType: 4, attribute: 5, domain: 7 };
const ATTRIBUTE_FIELDS = { name: 1, floatValue: 2, intValue: 3, type: 20 };
const TENSOR_FIELDS = { dims: 1, dataType: 2, name: 8, rawData: 9 };
const VALUE_INFO_FIELDS = { name: 1, type: 2 };
const TYPE_FIELDS = { tensorType: 1 };
const TENSOR_TYPE_FIELDS = { elemType: 1 };

/** An encoded protobuf message, kept as a list of chunks so that nesting it does not copy the weights. */
type Chunks = Uint8Array[];
type Attributes = Record<string, number | { float: number }>;

const encodeInteger = (fieldNumber: number, value: number): Chunks => [
  new BinaryWriter().tag(fieldNumber, WireType.Varint).int64(value).finish(),
];
const encodeFloat = (fieldNumber: number, value: number): Chunks => [
  new BinaryWriter().tag(fieldNumber, WireType.Bit32).float(value).finish(),
];
const encodeString = (fieldNumber: number, value: string) => encodeMessage(fieldNumber, [new TextEncoder().encode(value)]);

function encodeMessage(fieldNumber: number, ...encodedFields: Chunks[]): Chunks {
  const chunks = encodedFields.flat();
  const byteLength = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  return [new BinaryWriter().tag(fieldNumber, WireType.LengthDelimited).uint32(byteLength).finish(), ...chunks];
}

const encodeValueInfo = (fieldNumber: number, name: string, elementType: number) =>
  encodeMessage(
    fieldNumber,
    encodeString(VALUE_INFO_FIELDS.name, name),
    encodeMessage(VALUE_INFO_FIELDS.type, encodeMessage(TYPE_FIELDS.tensorType, encodeInteger(TENSOR_TYPE_FIELDS.elemType, elementType))),
  );

const encodeAttribute = ([name, value]: [string, Attributes[string]]) =>
  encodeMessage(
    NODE_FIELDS.attribute,
    encodeString(ATTRIBUTE_FIELDS.name, name),
    ...(typeof value === 'number'
      ? [encodeInteger(ATTRIBUTE_FIELDS.intValue, value), encodeInteger(ATTRIBUTE_FIELDS.type, ATTRIBUTE_TYPES.int)]
      : [encodeFloat(ATTRIBUTE_FIELDS.floatValue, value.float), encodeInteger(ATTRIBUTE_FIELDS.type, ATTRIBUTE_TYPES.float)]),
  );

/** Builds an ONNX model. Each `add*` method returns the name of the value that it defines, for use as an input of later nodes. */
export class OnnxGraph {
  readonly #encodedGraphFields: Chunks[] = [encodeString(GRAPH_FIELDS.name, 'encoder')];

  addIntegerInput(name: string): string {
    this.#encodedGraphFields.push(encodeValueInfo(GRAPH_FIELDS.input, name, INT64_TYPE));
    return name;
  }

  addConstant(data: Float32Array | Int8Array | BigInt64Array, shape = [data.length]): string {
    const name = `c${this.#encodedGraphFields.length}`;
    const elementType = data instanceof Float32Array ? FLOAT_TYPE : data instanceof Int8Array ? INT8_TYPE : INT64_TYPE;
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    this.#encodedGraphFields.push(
      encodeMessage(
        GRAPH_FIELDS.initializer,
        ...shape.map((size) => encodeInteger(TENSOR_FIELDS.dims, size)),
        encodeInteger(TENSOR_FIELDS.dataType, elementType),
        encodeString(TENSOR_FIELDS.name, name),
        encodeMessage(TENSOR_FIELDS.rawData, [bytes]),
      ),
    );
    return name;
  }

  /** `operator` is an operator type, optionally prefixed with its domain, as in `com.microsoft:BiasGelu`. */
  addNode(operator: string, inputs: string[], attributes: Attributes = {}): string {
    const output = `v${this.#encodedGraphFields.length}`;
    this.#appendNode(output, operator, inputs, attributes);
    return output;
  }

  /** Exposes `valueName` as the graph output `outputName`, and returns the chunks of the model file in order. */
  serializeModel(outputName: string, valueName: string): Uint8Array[] {
    this.#appendNode(outputName, 'Identity', [valueName]);
    const operatorSets = Object.entries(OPERATOR_SETS).map(([domain, version]) =>
      encodeMessage(
        MODEL_FIELDS.opsetImport,
        encodeString(OPERATOR_SET_FIELDS.domain, domain),
        encodeInteger(OPERATOR_SET_FIELDS.version, version),
      ),
    );
    return [
      encodeInteger(MODEL_FIELDS.irVersion, IR_VERSION),
      ...operatorSets,
      encodeMessage(MODEL_FIELDS.graph, ...this.#encodedGraphFields, encodeValueInfo(GRAPH_FIELDS.output, outputName, FLOAT_TYPE)),
    ].flat();
  }

  #appendNode(output: string, operator: string, inputs: string[], attributes: Attributes = {}): void {
    const [operatorType = '', domain = ''] = operator.split(':').reverse();
    const encodedValueNames = [...inputs.map((name) => encodeString(NODE_FIELDS.input, name)), encodeString(NODE_FIELDS.output, output)];
    this.#encodedGraphFields.push(
      encodeMessage(
        GRAPH_FIELDS.node,
        ...encodedValueNames,
        encodeString(NODE_FIELDS.opType, operatorType),
        encodeString(NODE_FIELDS.domain, domain),
        ...Object.entries(attributes).map(encodeAttribute),
      ),
    );
  }
}
