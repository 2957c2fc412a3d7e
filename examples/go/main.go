// Stores a message over gRPC, and recalls it from another channel.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	memoryv1 "example.com/memoryclient/gen/memory/v1"
)

func main() {
	if err := ingestAndRecall(); err != nil {
		log.Fatal(err)
	}
}

func ingestAndRecall() error {
	address := cmp.Or(os.Getenv("MEMORY_GRPC_ADDRESS"), "127.0.0.1:8471")
	workspace := cmp.Or(os.Getenv("MEMORY_WORKSPACE"), "acme")

	// If the service uses TLS, pass credentials.NewTLS(nil).
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	memory := memoryv1.NewMemoryServiceClient(connection)

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if token := os.Getenv("MEMORY_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	message := &memoryv1.Message{Channel: "release", Id: "go-1", Author: "Wei", Text: "下周三在杭州发布新版本。"}
	events := []*memoryv1.Event{{Event: &memoryv1.Event_Message{Message: message}}}
	if _, err := memory.Ingest(ctx, &memoryv1.IngestRequest{Workspace: workspace, Events: events}); err != nil {
		return err
	}

	response, err := memory.Recall(ctx, &memoryv1.RecallRequest{Workspace: workspace, Channel: "support", Query: "新版本在哪里发布？"})
	if err != nil {
		return err
	}
	fmt.Println(response.GetContext())
	return nil
}
