//go:build node

package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"keelson.io/keelson/deploy/child"
	"keelson.io/keelson/deploy/toolbox"
)

// machine is a virtual machine with no network device. Commands reach it
// through QEMU's guest agent, on a serial port.
type machine struct {
	debian   string // what debian.sh built
	dir      string
	patience time.Duration // bounds each command and each wait
	qemu     *child.Process
}

var guestPrograms = []toolbox.Tool{
	toolbox.Etcd, toolbox.APIServer, toolbox.ControllerManager, toolbox.Scheduler,
	toolbox.Kubelet, toolbox.KubeProxy, toolbox.Kubeadm, toolbox.Kubectl, toolbox.Helm3,
}

// makeDisks makes a root disk on top of the cached one, and the disk that the guest has at /mnt.
func (m *machine) makeDisks(ctx context.Context, packages string) error {
	share := filepath.Join(m.dir, "share")
	commands := [][]string{
		{"cp", "-R", "testdata", share},
		{"cp", "-R", "../chart", share + "/charts/keelson"},
		{"cp", "-RL", packages, share + "/packages"},
		{"mkdir", share + "/bin"},
	}
	for _, tool := range guestPrograms {
		program, err := toolbox.Path(ctx, tool)
		if err != nil {
			return err
		}
		commands = append(commands, []string{"cp", program, share + "/bin"})
	}
	commands = append(commands,
		[]string{"/sbin/mkfs.ext4", "-q", "-O", "^has_journal", "-d", share, m.dir + "/share.raw", "2G"},
		[]string{"qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", m.debian + "/disk", m.dir + "/root.qcow2"})
	ctx, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	for _, command := range commands {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
		}
	}
	return os.RemoveAll(share)
}

// powerOn boots the guest, and waits until it takes commands.
func (m *machine) powerOn() error {
	// KVM is not tried: where it is nested, it can start and then fail in mid-boot.
	// On a busy host, two emulated processors spend their time waiting for each other.
	qemu := exec.Command("qemu-system-x86_64", "-accel", "tcg,tb-size=2047", "-cpu", "Westmere",
		"-machine", "q35", "-smp", "1", "-m", "3072", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", m.debian+"/kernel", "-initrd", m.debian+"/initrd",
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=1 mitigations=off init_on_alloc=0 audit=0 apparmor=0 "+
			// Programs at fixed addresses are translated once, and coarse timers interrupt less.
			"norandmaps highres=off systemd.show_status=0 systemd.default_device_timeout_sec=600",
		"-drive", "file=root.qcow2,if=virtio,cache=unsafe", "-drive", "file=share.raw,format=raw,if=virtio,readonly=on",
		"-device", "virtio-rng-pci", "-serial", "file:console",
		"-chardev", "socket,id=agent,path=agent,server=on,wait=off",
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
	qemu.Dir, qemu.Stderr = m.dir, os.Stderr
	var err error
	m.qemu, err = child.Start(qemu)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(m.patience); ; time.Sleep(time.Second) {
		_, err := m.exec("true")
		if err == nil {
			return nil
		}
		if m.qemu.Ended() || time.Now().After(deadline) {
			console, errConsole := os.ReadFile(m.dir + "/console")
			return fmt.Errorf("the guest did not boot: %w\n%s", errors.Join(err, errConsole), console)
		}
	}
}

// powerOff gives the guest no warning.
func (m *machine) powerOff() error {
	if m.qemu == nil {
		return nil
	}
	return m.qemu.Kill()
}

// exec runs a bash script as root in the guest, and returns its output and its errors together.
func (m *machine) exec(script string) (output string, err error) {
	conn, err := net.DialTimeout("unix", m.dir+"/agent", m.patience)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := conn.SetDeadline(time.Now().Add(m.patience + time.Minute)); err != nil {
		return "", err
	}
	agent := agent{json.NewEncoder(conn), json.NewDecoder(conn)}
	started, err := agent.call("guest-exec", arguments{
		Path: "/usr/bin/timeout", Capture: true,
		Args: []string{fmt.Sprint(m.patience.Seconds()), "bash", "-euo", "pipefail", "-c", "exec 2>&1\n" + script},
		Env:  []string{"HOME=/root", "PATH=/usr/local/bin:/usr/bin:/usr/sbin"},
	})
	if err != nil {
		return "", err
	}
	for ; ; time.Sleep(300 * time.Millisecond) {
		status, err := agent.call("guest-exec-status", arguments{PID: started.PID})
		switch {
		case err != nil:
			return "", err
		case status.ExitCode != 0 || status.Signal != 0:
			return string(status.Output), fmt.Errorf("exit status %d, signal %d", status.ExitCode, status.Signal)
		case status.Exited:
			return string(status.Output), nil
		}
	}
}

// agent is a connection to QEMU's guest agent.
type agent struct {
	requests *json.Encoder
	replies  *json.Decoder
}

type arguments struct {
	Path    string   `json:"path,omitempty"`
	Args    []string `json:"arg,omitempty"`
	Env     []string `json:"env,omitempty"`
	Capture bool     `json:"capture-output,omitempty"`
	PID     int      `json:"pid,omitempty"`
}

type result struct {
	PID      int    `json:"pid"`
	Exited   bool   `json:"exited"`
	ExitCode int    `json:"exitcode"`
	Signal   int    `json:"signal"`
	Output   []byte `json:"out-data"`
}

func (a agent) call(command string, with arguments) (result, error) {
	request := struct {
		ID        int32     `json:"id"`
		Execute   string    `json:"execute"`
		Arguments arguments `json:"arguments"`
	}{rand.Int32(), command, with}
	if err := a.requests.Encode(request); err != nil {
		return result{}, err
	}
	for {
		var reply struct {
			ID     int32
			Return result
			Error  *struct{ Desc string }
		}
		switch err := a.replies.Decode(&reply); {
		case err != nil:
			return result{}, fmt.Errorf("%s: %w", command, err)
		case reply.ID != request.ID:
			// The serial port outlives a connection, so this answers an earlier one.
		case reply.Error != nil:
			return result{}, fmt.Errorf("%s: %s", command, reply.Error.Desc)
		default:
			return reply.Return, nil
		}
	}
}
