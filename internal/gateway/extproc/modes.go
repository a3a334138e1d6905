package extproc

import (
	"iter"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// These are the numbers of ProcessingRequest.protocol_config and of two fields within it.
// The version of Envoy's API in go.mod doesn't have them, so they are decoded here.
const (
	protocolConfigField   = 11
	requestBodyModeField  = 1
	responseBodyModeField = 2
)

// statedModes returns the body modes that a proxy states in a message. Older proxies state none.
func statedModes(m *pb.ProcessingRequest) (request, response bodyMode, stated bool) {
	config, stated := protocolConfig(m)
	for number, value := range fields(config, protowire.VarintType) {
		mode, _ := protowire.ConsumeVarint(value)
		switch number {
		case requestBodyModeField:
			request = bodyMode(mode)
		case responseBodyModeField:
			response = bodyMode(mode)
		}
	}
	return request, response, stated
}

// protocolConfig returns a message's protocol_config, still encoded.
func protocolConfig(m *pb.ProcessingRequest) (config []byte, found bool) {
	message := m.ProtoReflect()
	// A build with a newer version of the API knows the field.
	if known := message.Descriptor().Fields().ByNumber(protocolConfigField); known != nil && message.Has(known) {
		config, err := proto.Marshal(message.Get(known).Message().Interface())
		return config, err == nil
	}
	for number, value := range fields(message.GetUnknown(), protowire.BytesType) {
		if number == protocolConfigField {
			part, _ := protowire.ConsumeBytes(value)
			config, found = append(config, part...), true
		}
	}
	return config, found
}

// fields yields the number and encoded value of each field of one wire type. It stops at a damaged field.
func fields(data []byte, want protowire.Type) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(data) > 0 {
			number, kind, length := protowire.ConsumeField(data)
			if length < 0 {
				return
			}
			_, _, tagLength := protowire.ConsumeTag(data)
			if kind == want && !yield(number, data[tagLength:length]) {
				return
			}
			data = data[length:]
		}
	}
}
