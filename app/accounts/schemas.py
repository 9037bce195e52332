from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from conceptloop.app.accounts.records import ProjectRole, Role

Label = Annotated[str, Field(max_length=80)]
Days = Annotated[int, Field(ge=1, le=90, description="Until the link expires")]


class FromRecord(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Person(FromRecord):
    id: int
    name: str
    role: Role
    active: bool


class PersonChange(BaseModel):
    role: Role
    active: bool = True


class NameChange(BaseModel):
    name: str


class PasswordChange(BaseModel):
    current: str = Field("", description="Not needed for a first password")
    new: str


class Member(BaseModel):
    user_id: int
    name: str
    role: ProjectRole


class NewMember(BaseModel):
    name: Label = Field(description="Of someone who has an account")
    role: ProjectRole = "reviewer"


class NewProjectInvitation(BaseModel):
    role: ProjectRole = "reviewer"
    note: Label = Field("", description="Who it is meant for")
    days: Days = 7


class NewInvitation(BaseModel):
    role: Role = "engineer"
    note: Label = Field("", description="Who it is meant for")
    days: Days = 7


class OpenInvitation(FromRecord):
    id: int
    role: Role
    note: str
    expires_at: datetime


class Link(BaseModel):
    url: str = Field(description="Works once, and cannot be shown again")


class IssuedInvitation(Link):
    id: int
    expires_at: datetime


class NewToken(BaseModel):
    name: Label = Field(min_length=1, description="What it is for")
    days: int = Field(90, ge=1, le=3650)


class ApiToken(FromRecord):
    id: int
    name: str
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(BaseModel):
    token: str = Field(description="Cannot be shown again")
