// A greedy framework on the v0 driver of mesos-go, which speaks the libmesos driver's protocol.
//
// Usage: on_mesos_go_v0 MASTER [PRINCIPAL SECRET]
//
// It kills its first task once that runs, and tears itself down on SIGUSR1.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/gogo/protobuf/proto"
	"github.com/mesos/mesos-go/api/v0/auth"
	"github.com/mesos/mesos-go/api/v0/auth/sasl"
	_ "github.com/mesos/mesos-go/api/v0/auth/sasl/mech/crammd5"
	_ "github.com/mesos/mesos-go/api/v0/detector/zoo"
	mesos "github.com/mesos/mesos-go/api/v0/mesosproto"
	util "github.com/mesos/mesos-go/api/v0/mesosutil"
	"github.com/mesos/mesos-go/api/v0/scheduler"
)

type driver = scheduler.SchedulerDriver

type greedy struct{ launched int }

func amount(offer *mesos.Offer, name string) (sum float64) {
	for _, resource := range offer.Resources {
		if resource.GetName() == name {
			sum += resource.GetScalar().GetValue()
		}
	}
	return sum
}

func (g *greedy) ResourceOffers(d driver, offers []*mesos.Offer) {
	fmt.Println("OFFERS", len(offers))
	for _, offer := range offers {
		var tasks []*mesos.TaskInfo
		for len(tasks) < int(amount(offer, "cpus")) {
			id := fmt.Sprint(g.launched)
			g.launched++
			resources := []*mesos.Resource{util.NewScalarResource("cpus", 1), util.NewScalarResource("mem", 64)}
			task := util.NewTaskInfo(id, util.NewTaskID(id), offer.SlaveId, resources)
			task.Command = util.NewCommandInfo("sleep 2")
			if id == "0" {
				task.Command = util.NewCommandInfo("sleep 600")
			}
			tasks = append(tasks, task)
		}
		d.LaunchTasks([]*mesos.OfferID{offer.Id}, tasks, &mesos.Filters{RefuseSeconds: proto.Float64(1)})
	}
}

func (g *greedy) StatusUpdate(d driver, status *mesos.TaskStatus) {
	fmt.Println("UPDATE", status.TaskId.GetValue(), status.GetState(), status.Reason)
	if status.TaskId.GetValue() == "0" && status.GetState() == mesos.TaskState_TASK_RUNNING {
		d.KillTask(status.TaskId)
	}
}

func (g *greedy) Registered(d driver, _ *mesos.FrameworkID, master *mesos.MasterInfo) {
	fmt.Println("REGISTERED", master.GetPid())
	d.ReviveOffers()
	d.ReconcileTasks([]*mesos.TaskStatus{util.NewTaskStatus(util.NewTaskID("unknown"), mesos.TaskState_TASK_RUNNING)})
}

func (g *greedy) Reregistered(driver, *mesos.MasterInfo)                             { fmt.Println("REREGISTERED") }
func (g *greedy) Disconnected(driver)                                                { fmt.Println("DISCONNECTED") }
func (g *greedy) Error(_ driver, message string)                                     { fmt.Println("ERROR", message) }
func (g *greedy) OfferRescinded(driver, *mesos.OfferID)                              {}
func (g *greedy) FrameworkMessage(driver, *mesos.ExecutorID, *mesos.SlaveID, string) {}
func (g *greedy) SlaveLost(driver, *mesos.SlaveID)                                   {}
func (g *greedy) ExecutorLost(driver, *mesos.ExecutorID, *mesos.SlaveID, int)        {}

func main() {
	loopback := net.ParseIP("127.0.0.1")
	config := scheduler.DriverConfig{
		Scheduler:        &greedy{},
		Framework:        &mesos.FrameworkInfo{User: proto.String("root"), Name: proto.String("go")},
		Master:           os.Args[1],
		BindingAddress:   loopback,
		HostnameOverride: loopback.String(),
	}
	if len(os.Args) > 2 {
		config.Framework.Principal = &os.Args[2]
		config.Credential = &mesos.Credential{Principal: &os.Args[2], Secret: &os.Args[3]}
		config.WithAuthContext = func(parent context.Context) context.Context {
			return sasl.WithBindingAddress(auth.WithLoginProvider(parent, sasl.ProviderName), loopback)
		}
	}
	d, err := scheduler.NewMesosSchedulerDriver(config)
	if err != nil {
		panic(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	if _, err := d.Start(); err != nil {
		panic(err)
	}
	<-stop
	d.Stop(false)
}
