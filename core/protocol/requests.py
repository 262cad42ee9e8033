"""All that may be asked of a daemon with the watching right, or told it with the control right."""

from kayser.protocol import night, questions, teaching
from kayser.protocol.service import Answer, Refusal, ServiceStatus, StatusRequest, Steer, Submit

Question = questions.Question | teaching.Question | night.Question | StatusRequest
Command = teaching.Command | night.Command | Submit | Steer
AnyReply = questions.Replies | teaching.Replies | night.Replies | ServiceStatus | Answer | Refusal
