// Two bytes of a request can decode to an object, so values are counted before a parser allocates them.
import { type DescField, type DescMessage, ScalarType } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { createInvalidFieldError, ServiceError } from './errors.js';
import { checkEntryCount } from './validation.js';

const [QUOTE, BACKSLASH, COMMA, OPEN_BRACKET, OPEN_BRACE] = Buffer.from('"\\,[{');

const createTooManyValuesError = (maxValues: number) =>
  createInvalidFieldError('the request', `contains more than ${maxValues} values: send fewer at a time`);

/** Counts commas and opening brackets outside strings, so nesting counts too. Leaves syntax errors to the parser. */
export function countJsonValues(bytes: Uint8Array, maxValues: number): number {
  let valueCount = 0;
  for (let i = 0; i < bytes.length; i++) {
    const byte = bytes[i];
    if (byte === QUOTE) {
      for (i++; i < bytes.length && bytes[i] !== QUOTE; i++) if (bytes[i] === BACKSLASH) i++;
    } else if ((byte === COMMA || byte === OPEN_BRACKET || byte === OPEN_BRACE) && ++valueCount > maxValues)
      throw createTooManyValuesError(maxValues);
  }
  return valueCount;
}

/** Covers the scalar types that the API uses. The others that it uses are varints. */
const WIRE_TYPES: Partial<Record<ScalarType, WireType>> = {
  [ScalarType.STRING]: WireType.LengthDelimited,
  [ScalarType.BYTES]: WireType.LengthDelimited,
  [ScalarType.DOUBLE]: WireType.Bit64,
  [ScalarType.FLOAT]: WireType.Bit32,
};

/** The properties of a field descriptor that determine its encoding. */
type WireField =
  DescField | { fieldKind: 'mapEntry'; number: number; jsonName: string; scalar: ScalarType | undefined; message: DescMessage | undefined };

const getWireType = ({ fieldKind, message, scalar }: WireField) =>
  message || fieldKind === 'map' ? WireType.LengthDelimited : ((scalar && WIRE_TYPES[scalar]) ?? WireType.Varint);

/** Returns the fields of a nested message. A map entry is encoded as a message with a key and a value. */
function getNestedFields(field: WireField): readonly WireField[] | undefined {
  if (field.fieldKind !== 'map') return field.message?.fields;
  return [
    { fieldKind: 'mapEntry', number: 1, jsonName: 'key', scalar: field.mapKey, message: undefined },
    { fieldKind: 'mapEntry', number: 2, jsonName: 'value', scalar: field.scalar, message: field.message },
  ];
}

/** Counts the fields at any depth. Also throws if a list or a map has too many entries, or if `bytes` is not a `schema` message. */
export function countBinaryValues(schema: DescMessage, bytes: Uint8Array, maxValues: number, checkCount = checkEntryCount): number {
  const reader = new BinaryReader(bytes);
  let valueCount = 0;

  function visitMessage(fields: readonly WireField[], endOffset: number, fieldPathPrefix: string): void {
    const entryCounts: number[] = [];
    while (reader.pos < endOffset) {
      if (++valueCount > maxValues) throw createTooManyValuesError(maxValues);
      const [fieldNumber, wireType] = reader.tag();
      const field = fields.find((candidate) => candidate.number === fieldNumber);
      if (!field) {
        // The parser does not skip unknown fields in a map entry, so it would decode bytes that were not counted.
        if (fields[0]?.fieldKind === 'mapEntry') throw new Error(`unknown field ${fieldNumber} in a map entry`);
        reader.skip(wireType, fieldNumber);
        continue;
      }
      const isPacked = wireType !== getWireType(field);
      // The parser ignores the wire type, so it would decode different values from these bytes than were counted.
      if (isPacked && !(field.fieldKind === 'list' && wireType === WireType.LengthDelimited)) throw new Error('wrong wire type');
      const entryIndex = entryCounts[fieldNumber] ?? 0;
      // The only packed fields are enums, which take one byte per entry.
      const entryCount = isPacked ? reader.bytes().length : 1;
      const isCollection = field.fieldKind === 'list' || field.fieldKind === 'map';
      if (isCollection) {
        entryCounts[fieldNumber] = entryIndex + entryCount;
        checkCount(field, entryIndex + entryCount, fieldPathPrefix);
      }
      const nestedFields = getNestedFields(field);
      if (nestedFields)
        visitMessage(
          nestedFields,
          reader.uint32() + reader.pos,
          `${fieldPathPrefix}${field.jsonName}${isCollection ? `[${entryIndex}]` : ''}.`,
        );
      else if (!isPacked) reader.skip(wireType);
    }
  }

  try {
    visitMessage(schema.fields, bytes.length, '');
  } catch (error) {
    throw error instanceof ServiceError ? error : createInvalidFieldError('the request', `must be a binary ${schema.typeName}`);
  }
  return valueCount;
}
