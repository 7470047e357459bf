// A greedy framework on the v1 client of mesos-go.
//
// Usage: on_mesos_go_v1 MASTER protobuf|json
package main

import (
	"context"
	"fmt"
	"os"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/encoding/codecs"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

type greedy struct {
	caller   calls.Caller
	id       string
	launched int
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (g *greedy) call(call *scheduler.Call) {
	must(calls.CallNoData(context.Background(), g.caller, call.With(calls.Framework(g.id))))
}

func (g *greedy) fill(offer mesos.Offer) {
	cpus, _ := resources.CPUs(offer.Resources...)
	tasks := make([]mesos.TaskInfo, int(cpus))
	for i := range tasks {
		id, command := fmt.Sprint(g.launched), "sleep 1"
		g.launched++
		tasks[i] = mesos.TaskInfo{
			Name:      id,
			TaskID:    mesos.TaskID{Value: id},
			AgentID:   offer.AgentID,
			Command:   &mesos.CommandInfo{Value: &command},
			Resources: []mesos.Resource{resources.NewCPUs(1).Resource, resources.NewMemory(64).Resource},
		}
	}
	g.call(calls.Accept(calls.OfferOperations{calls.OpLaunch(tasks...)}.WithOffers(offer.ID)))
}

func main() {
	codec := codecs.ByMediaType[codecs.MediaTypeProtobuf]
	if os.Args[2] == "json" {
		codec = codecs.ByMediaType[codecs.MediaTypeJSON]
	}
	endpoint := httpcli.Endpoint("http://" + os.Args[1] + "/api/v1/scheduler")
	g := greedy{caller: httpsched.NewCaller(httpcli.New(endpoint, httpcli.Codec(codec)))}
	stream, err := g.caller.Call(context.Background(), calls.Subscribe(&mesos.FrameworkInfo{User: "root", Name: "go"}))
	must(err)
	for {
		var event scheduler.Event
		must(stream.Decode(&event))
		switch event.GetType() {
		case scheduler.Event_SUBSCRIBED:
			g.id = event.Subscribed.FrameworkID.Value
		case scheduler.Event_OFFERS:
			for _, offer := range event.Offers.Offers {
				g.fill(offer)
			}
		case scheduler.Event_UPDATE:
			status := event.Update.Status
			fmt.Println("UPDATE", status.TaskID.Value, status.GetState())
			if len(status.UUID) > 0 {
				g.call(calls.Acknowledge(status.AgentID.Value, status.TaskID.Value, status.UUID))
			}
		}
	}
}
